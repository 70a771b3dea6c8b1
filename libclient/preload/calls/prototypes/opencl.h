/* The functions and constants of the OpenCL 3.0 API, for tracedctl's --calls and --library. */
// clang-format off

typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_ulong;
typedef struct handle *cl_platform_id, *cl_device_id, *cl_context, *cl_command_queue, *cl_mem, *cl_program,
    *cl_kernel, *cl_event, *cl_sampler;
typedef struct cl_image_format cl_image_format;
typedef struct cl_image_desc cl_image_desc;
typedef intptr_t cl_context_properties;
typedef uint64_t cl_queue_properties;
typedef intptr_t cl_pipe_properties;
typedef uint64_t cl_sampler_properties;
typedef uint64_t cl_mem_properties;

typedef enum : uint32_t {
    CL_FALSE = 0, CL_TRUE
} cl_bool;

typedef enum : uint32_t {
    CL_PLATFORM_PROFILE = 0x900, CL_PLATFORM_VERSION, CL_PLATFORM_NAME, CL_PLATFORM_VENDOR, CL_PLATFORM_EXTENSIONS,
    CL_PLATFORM_HOST_TIMER_RESOLUTION, CL_PLATFORM_NUMERIC_VERSION, CL_PLATFORM_EXTENSIONS_WITH_VERSION
} cl_platform_info;

typedef enum [[flags]] : uint64_t {
    CL_DEVICE_TYPE_ALL = 0xffffffff, CL_DEVICE_TYPE_DEFAULT = 1, CL_DEVICE_TYPE_CPU = 2, CL_DEVICE_TYPE_GPU = 4,
    CL_DEVICE_TYPE_ACCELERATOR = 8, CL_DEVICE_TYPE_CUSTOM = 0x10
} cl_device_type;

typedef enum : uint32_t {
    CL_DEVICE_TYPE = 0x1000, CL_DEVICE_VENDOR_ID, CL_DEVICE_MAX_COMPUTE_UNITS, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS,
    CL_DEVICE_MAX_WORK_GROUP_SIZE, CL_DEVICE_MAX_WORK_ITEM_SIZES, CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR,
    CL_DEVICE_PREFERRED_VECTOR_WIDTH_SHORT, CL_DEVICE_PREFERRED_VECTOR_WIDTH_INT,
    CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG, CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT,
    CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE, CL_DEVICE_MAX_CLOCK_FREQUENCY, CL_DEVICE_ADDRESS_BITS,
    CL_DEVICE_MAX_READ_IMAGE_ARGS, CL_DEVICE_MAX_WRITE_IMAGE_ARGS, CL_DEVICE_MAX_MEM_ALLOC_SIZE,
    CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE2D_MAX_HEIGHT, CL_DEVICE_IMAGE3D_MAX_WIDTH,
    CL_DEVICE_IMAGE3D_MAX_HEIGHT, CL_DEVICE_IMAGE3D_MAX_DEPTH, CL_DEVICE_IMAGE_SUPPORT, CL_DEVICE_MAX_PARAMETER_SIZE,
    CL_DEVICE_MAX_SAMPLERS, CL_DEVICE_MEM_BASE_ADDR_ALIGN, CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE,
    CL_DEVICE_SINGLE_FP_CONFIG, CL_DEVICE_GLOBAL_MEM_CACHE_TYPE, CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE,
    CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, CL_DEVICE_GLOBAL_MEM_SIZE, CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE,
    CL_DEVICE_MAX_CONSTANT_ARGS, CL_DEVICE_LOCAL_MEM_TYPE, CL_DEVICE_LOCAL_MEM_SIZE,
    CL_DEVICE_ERROR_CORRECTION_SUPPORT, CL_DEVICE_PROFILING_TIMER_RESOLUTION, CL_DEVICE_ENDIAN_LITTLE,
    CL_DEVICE_AVAILABLE, CL_DEVICE_COMPILER_AVAILABLE, CL_DEVICE_EXECUTION_CAPABILITIES, CL_DEVICE_QUEUE_PROPERTIES,
    CL_DEVICE_QUEUE_ON_HOST_PROPERTIES = 0x102a, CL_DEVICE_NAME, CL_DEVICE_VENDOR, CL_DRIVER_VERSION,
    CL_DEVICE_PROFILE, CL_DEVICE_VERSION, CL_DEVICE_EXTENSIONS, CL_DEVICE_PLATFORM, CL_DEVICE_DOUBLE_FP_CONFIG,
    CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF = 0x1034, CL_DEVICE_HOST_UNIFIED_MEMORY, CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR,
    CL_DEVICE_NATIVE_VECTOR_WIDTH_SHORT, CL_DEVICE_NATIVE_VECTOR_WIDTH_INT, CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG,
    CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE, CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF,
    CL_DEVICE_OPENCL_C_VERSION, CL_DEVICE_LINKER_AVAILABLE, CL_DEVICE_BUILT_IN_KERNELS,
    CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, CL_DEVICE_IMAGE_MAX_ARRAY_SIZE, CL_DEVICE_PARENT_DEVICE,
    CL_DEVICE_PARTITION_MAX_SUB_DEVICES, CL_DEVICE_PARTITION_PROPERTIES, CL_DEVICE_PARTITION_AFFINITY_DOMAIN,
    CL_DEVICE_PARTITION_TYPE, CL_DEVICE_REFERENCE_COUNT, CL_DEVICE_PREFERRED_INTEROP_USER_SYNC,
    CL_DEVICE_PRINTF_BUFFER_SIZE, CL_DEVICE_IMAGE_PITCH_ALIGNMENT, CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT,
    CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS, CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE, CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES,
    CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE, CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE, CL_DEVICE_MAX_ON_DEVICE_QUEUES,
    CL_DEVICE_MAX_ON_DEVICE_EVENTS, CL_DEVICE_SVM_CAPABILITIES, CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE,
    CL_DEVICE_MAX_PIPE_ARGS, CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS, CL_DEVICE_PIPE_MAX_PACKET_SIZE,
    CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT, CL_DEVICE_PREFERRED_GLOBAL_ATOMIC_ALIGNMENT,
    CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT, CL_DEVICE_IL_VERSION, CL_DEVICE_MAX_NUM_SUB_GROUPS,
    CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS, CL_DEVICE_NUMERIC_VERSION,
    CL_DEVICE_EXTENSIONS_WITH_VERSION = 0x1060, CL_DEVICE_ILS_WITH_VERSION, CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION,
    CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES, CL_DEVICE_ATOMIC_FENCE_CAPABILITIES,
    CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT, CL_DEVICE_OPENCL_C_ALL_VERSIONS,
    CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT,
    CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT, CL_DEVICE_OPENCL_C_FEATURES = 0x106f,
    CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES, CL_DEVICE_PIPE_SUPPORT, CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED
} cl_device_info;

typedef enum [[flags]] : uint64_t {
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1, CL_QUEUE_PROFILING_ENABLE = 2, CL_QUEUE_ON_DEVICE = 4,
    CL_QUEUE_ON_DEVICE_DEFAULT = 8
} cl_command_queue_properties;

typedef enum : uint32_t {
    CL_CONTEXT_REFERENCE_COUNT = 0x1080, CL_CONTEXT_DEVICES, CL_CONTEXT_PROPERTIES, CL_CONTEXT_NUM_DEVICES
} cl_context_info;

typedef enum : intptr_t {
    CL_DEVICE_PARTITION_EQUALLY = 0x1086, CL_DEVICE_PARTITION_BY_COUNTS, CL_DEVICE_PARTITION_BY_COUNTS_LIST_END = 0,
    CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN = 0x1088
} cl_device_partition_property;

typedef enum : uint32_t {
    CL_QUEUE_CONTEXT = 0x1090, CL_QUEUE_DEVICE, CL_QUEUE_REFERENCE_COUNT, CL_QUEUE_PROPERTIES, CL_QUEUE_SIZE,
    CL_QUEUE_DEVICE_DEFAULT, CL_QUEUE_PROPERTIES_ARRAY = 0x1098
} cl_command_queue_info;

typedef enum [[flags]] : uint64_t {
    CL_MEM_READ_WRITE = 1, CL_MEM_WRITE_ONLY = 2, CL_MEM_READ_ONLY = 4, CL_MEM_USE_HOST_PTR = 8,
    CL_MEM_ALLOC_HOST_PTR = 0x10, CL_MEM_COPY_HOST_PTR = 0x20, CL_MEM_HOST_WRITE_ONLY = 0x80,
    CL_MEM_HOST_READ_ONLY = 0x100, CL_MEM_HOST_NO_ACCESS = 0x200, CL_MEM_SVM_FINE_GRAIN_BUFFER = 0x400,
    CL_MEM_SVM_ATOMICS = 0x800, CL_MEM_KERNEL_READ_AND_WRITE = 0x1000
} cl_mem_flags, cl_svm_mem_flags;

typedef enum [[flags]] : uint64_t {
    CL_MIGRATE_MEM_OBJECT_HOST = 1, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED = 2
} cl_mem_migration_flags;

typedef enum : uint32_t {
    CL_MEM_OBJECT_BUFFER = 0x10f0, CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE3D, CL_MEM_OBJECT_IMAGE2D_ARRAY,
    CL_MEM_OBJECT_IMAGE1D, CL_MEM_OBJECT_IMAGE1D_ARRAY, CL_MEM_OBJECT_IMAGE1D_BUFFER, CL_MEM_OBJECT_PIPE
} cl_mem_object_type;

typedef enum : uint32_t {
    CL_MEM_TYPE = 0x1100, CL_MEM_FLAGS, CL_MEM_SIZE, CL_MEM_HOST_PTR, CL_MEM_MAP_COUNT, CL_MEM_REFERENCE_COUNT,
    CL_MEM_CONTEXT, CL_MEM_ASSOCIATED_MEMOBJECT, CL_MEM_OFFSET, CL_MEM_USES_SVM_POINTER, CL_MEM_PROPERTIES
} cl_mem_info;

typedef enum : uint32_t {
    CL_IMAGE_FORMAT = 0x1110, CL_IMAGE_ELEMENT_SIZE, CL_IMAGE_ROW_PITCH, CL_IMAGE_SLICE_PITCH, CL_IMAGE_WIDTH,
    CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH, CL_IMAGE_ARRAY_SIZE, CL_IMAGE_BUFFER, CL_IMAGE_NUM_MIP_LEVELS,
    CL_IMAGE_NUM_SAMPLES
} cl_image_info;

typedef enum : uint32_t {
    CL_PIPE_PACKET_SIZE = 0x1120, CL_PIPE_MAX_PACKETS, CL_PIPE_PROPERTIES
} cl_pipe_info;

typedef enum : uint32_t {
    CL_ADDRESS_NONE = 0x1130, CL_ADDRESS_CLAMP_TO_EDGE, CL_ADDRESS_CLAMP, CL_ADDRESS_REPEAT,
    CL_ADDRESS_MIRRORED_REPEAT
} cl_addressing_mode;

typedef enum : uint32_t {
    CL_FILTER_NEAREST = 0x1140, CL_FILTER_LINEAR
} cl_filter_mode;

typedef enum : uint32_t {
    CL_SAMPLER_REFERENCE_COUNT = 0x1150, CL_SAMPLER_CONTEXT, CL_SAMPLER_NORMALIZED_COORDS, CL_SAMPLER_ADDRESSING_MODE,
    CL_SAMPLER_FILTER_MODE, CL_SAMPLER_MIP_FILTER_MODE, CL_SAMPLER_LOD_MIN, CL_SAMPLER_LOD_MAX, CL_SAMPLER_PROPERTIES
} cl_sampler_info;

typedef enum [[flags]] : uint64_t {
    CL_MAP_READ = 1, CL_MAP_WRITE = 2, CL_MAP_WRITE_INVALIDATE_REGION = 4
} cl_map_flags;

typedef enum : uint32_t {
    CL_PROGRAM_REFERENCE_COUNT = 0x1160, CL_PROGRAM_CONTEXT, CL_PROGRAM_NUM_DEVICES, CL_PROGRAM_DEVICES,
    CL_PROGRAM_SOURCE, CL_PROGRAM_BINARY_SIZES, CL_PROGRAM_BINARIES, CL_PROGRAM_NUM_KERNELS, CL_PROGRAM_KERNEL_NAMES,
    CL_PROGRAM_IL, CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT, CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT
} cl_program_info;

typedef enum : uint32_t {
    CL_PROGRAM_BUILD_STATUS = 0x1181, CL_PROGRAM_BUILD_OPTIONS, CL_PROGRAM_BUILD_LOG, CL_PROGRAM_BINARY_TYPE,
    CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE
} cl_program_build_info;

typedef enum : uint32_t {
    CL_KERNEL_FUNCTION_NAME = 0x1190, CL_KERNEL_NUM_ARGS, CL_KERNEL_REFERENCE_COUNT, CL_KERNEL_CONTEXT,
    CL_KERNEL_PROGRAM, CL_KERNEL_ATTRIBUTES
} cl_kernel_info;

typedef enum : uint32_t {
    CL_KERNEL_ARG_ADDRESS_QUALIFIER = 0x1196, CL_KERNEL_ARG_ACCESS_QUALIFIER, CL_KERNEL_ARG_TYPE_NAME,
    CL_KERNEL_ARG_TYPE_QUALIFIER, CL_KERNEL_ARG_NAME
} cl_kernel_arg_info;

typedef enum : uint32_t {
    CL_KERNEL_WORK_GROUP_SIZE = 0x11b0, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, CL_KERNEL_LOCAL_MEM_SIZE,
    CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, CL_KERNEL_PRIVATE_MEM_SIZE, CL_KERNEL_GLOBAL_WORK_SIZE
} cl_kernel_work_group_info;

typedef enum : uint32_t {
    CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE = 0x2033, CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE,
    CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT = 0x11b8, CL_KERNEL_MAX_NUM_SUB_GROUPS, CL_KERNEL_COMPILE_NUM_SUB_GROUPS
} cl_kernel_sub_group_info;

typedef enum : uint32_t {
    CL_KERNEL_EXEC_INFO_SVM_PTRS = 0x11b6, CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM
} cl_kernel_exec_info;

typedef enum : uint32_t {
    CL_EVENT_COMMAND_QUEUE = 0x11d0, CL_EVENT_COMMAND_TYPE, CL_EVENT_REFERENCE_COUNT,
    CL_EVENT_COMMAND_EXECUTION_STATUS, CL_EVENT_CONTEXT
} cl_event_info;

typedef enum : uint32_t {
    CL_BUFFER_CREATE_TYPE_REGION = 0x1220
} cl_buffer_create_type;

typedef enum : uint32_t {
    CL_PROFILING_COMMAND_QUEUED = 0x1280, CL_PROFILING_COMMAND_SUBMIT, CL_PROFILING_COMMAND_START,
    CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_COMPLETE
} cl_profiling_info;

typedef enum [[error]] : int32_t {
    CL_SUCCESS = 0, CL_DEVICE_NOT_FOUND = -1, CL_DEVICE_NOT_AVAILABLE = -2, CL_COMPILER_NOT_AVAILABLE = -3,
    CL_MEM_OBJECT_ALLOCATION_FAILURE = -4, CL_OUT_OF_RESOURCES = -5, CL_OUT_OF_HOST_MEMORY = -6,
    CL_PROFILING_INFO_NOT_AVAILABLE = -7, CL_MEM_COPY_OVERLAP = -8, CL_IMAGE_FORMAT_MISMATCH = -9,
    CL_IMAGE_FORMAT_NOT_SUPPORTED = -10, CL_BUILD_PROGRAM_FAILURE = -11, CL_MAP_FAILURE = -12,
    CL_MISALIGNED_SUB_BUFFER_OFFSET = -13, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST = -14,
    CL_COMPILE_PROGRAM_FAILURE = -15, CL_LINKER_NOT_AVAILABLE = -16, CL_LINK_PROGRAM_FAILURE = -17,
    CL_DEVICE_PARTITION_FAILED = -18, CL_KERNEL_ARG_INFO_NOT_AVAILABLE = -19, CL_INVALID_VALUE = -30,
    CL_INVALID_DEVICE_TYPE = -31, CL_INVALID_PLATFORM = -32, CL_INVALID_DEVICE = -33, CL_INVALID_CONTEXT = -34,
    CL_INVALID_QUEUE_PROPERTIES = -35, CL_INVALID_COMMAND_QUEUE = -36, CL_INVALID_HOST_PTR = -37,
    CL_INVALID_MEM_OBJECT = -38, CL_INVALID_IMAGE_FORMAT_DESCRIPTOR = -39, CL_INVALID_IMAGE_SIZE = -40,
    CL_INVALID_SAMPLER = -41, CL_INVALID_BINARY = -42, CL_INVALID_BUILD_OPTIONS = -43, CL_INVALID_PROGRAM = -44,
    CL_INVALID_PROGRAM_EXECUTABLE = -45, CL_INVALID_KERNEL_NAME = -46, CL_INVALID_KERNEL_DEFINITION = -47,
    CL_INVALID_KERNEL = -48, CL_INVALID_ARG_INDEX = -49, CL_INVALID_ARG_VALUE = -50, CL_INVALID_ARG_SIZE = -51,
    CL_INVALID_KERNEL_ARGS = -52, CL_INVALID_WORK_DIMENSION = -53, CL_INVALID_WORK_GROUP_SIZE = -54,
    CL_INVALID_WORK_ITEM_SIZE = -55, CL_INVALID_GLOBAL_OFFSET = -56, CL_INVALID_EVENT_WAIT_LIST = -57,
    CL_INVALID_EVENT = -58, CL_INVALID_OPERATION = -59, CL_INVALID_GL_OBJECT = -60, CL_INVALID_BUFFER_SIZE = -61,
    CL_INVALID_MIP_LEVEL = -62, CL_INVALID_GLOBAL_WORK_SIZE = -63, CL_INVALID_PROPERTY = -64,
    CL_INVALID_IMAGE_DESCRIPTOR = -65, CL_INVALID_COMPILER_OPTIONS = -66, CL_INVALID_LINKER_OPTIONS = -67,
    CL_INVALID_DEVICE_PARTITION_COUNT = -68, CL_INVALID_PIPE_SIZE = -69, CL_INVALID_DEVICE_QUEUE = -70,
    CL_INVALID_SPEC_ID = -71, CL_MAX_SIZE_RESTRICTION_EXCEEDED = -72, CL_PLATFORM_NOT_FOUND_KHR = -1001
} cl_error;

typedef enum : int32_t {
    CL_COMPLETE = 0, CL_RUNNING, CL_SUBMITTED, CL_QUEUED
} cl_execution_status;

cl_error clGetPlatformIDs(cl_uint num_entries, [[count(num_entries)]] cl_platform_id *platforms,
    cl_uint *num_platforms);
cl_error clGetPlatformInfo(cl_platform_id platform, cl_platform_info param_name, size_t param_value_size,
    [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_error clGetDeviceIDs(cl_platform_id platform, cl_device_type device_type, cl_uint num_entries,
    [[count(num_entries)]] cl_device_id *devices, cl_uint *num_devices);
cl_error clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size,
    [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_error clCreateSubDevices(cl_device_id in_device, const cl_device_partition_property *properties,
    cl_uint num_devices, [[count(num_devices)]] cl_device_id *out_devices, cl_uint *num_devices_ret);
cl_error clRetainDevice(cl_device_id device);
cl_error clReleaseDevice(cl_device_id device);
cl_error clSetDefaultDeviceCommandQueue(cl_context context, cl_device_id device, cl_command_queue command_queue);
cl_error clGetDeviceAndHostTimer(cl_device_id device, cl_ulong *device_timestamp, cl_ulong *host_timestamp);
cl_error clGetHostTimer(cl_device_id device, cl_ulong *host_timestamp);
cl_context clCreateContext(const cl_context_properties *properties, cl_uint num_devices,
    [[count(num_devices)]] const cl_device_id *devices, void *pfn_notify, void *user_data,
    [[supply]] cl_error *errcode_ret);
cl_context clCreateContextFromType(const cl_context_properties *properties, cl_device_type device_type,
    void *pfn_notify, void *user_data, [[supply]] cl_error *errcode_ret);
cl_error clRetainContext(cl_context context);
cl_error clReleaseContext(cl_context context);
cl_error clGetContextInfo(cl_context context, cl_context_info param_name, size_t param_value_size,
    [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_error clSetContextDestructorCallback(cl_context context, void *pfn_notify, void *user_data);
cl_command_queue clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
    const cl_queue_properties *properties, [[supply]] cl_error *errcode_ret);
cl_error clRetainCommandQueue(cl_command_queue command_queue);
cl_error clReleaseCommandQueue(cl_command_queue command_queue);
cl_error clGetCommandQueueInfo(cl_command_queue command_queue, cl_command_queue_info param_name,
    size_t param_value_size, [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host_ptr,
    [[supply]] cl_error *errcode_ret);
cl_mem clCreateSubBuffer(cl_mem buffer, cl_mem_flags flags, cl_buffer_create_type buffer_create_type,
    const void *buffer_create_info, [[supply]] cl_error *errcode_ret);
cl_mem clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *image_format,
    const cl_image_desc *image_desc, void *host_ptr, [[supply]] cl_error *errcode_ret);
cl_mem clCreatePipe(cl_context context, cl_mem_flags flags, cl_uint pipe_packet_size, cl_uint pipe_max_packets,
    const cl_pipe_properties *properties, [[supply]] cl_error *errcode_ret);
cl_mem clCreateBufferWithProperties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
    size_t size, void *host_ptr, [[supply]] cl_error *errcode_ret);
cl_mem clCreateImageWithProperties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
    const cl_image_format *image_format, const cl_image_desc *image_desc, void *host_ptr,
    [[supply]] cl_error *errcode_ret);
cl_error clRetainMemObject(cl_mem memobj);
cl_error clReleaseMemObject(cl_mem memobj);
cl_error clGetSupportedImageFormats(cl_context context, cl_mem_flags flags, cl_mem_object_type image_type,
    cl_uint num_entries, cl_image_format *image_formats, cl_uint *num_image_formats);
cl_error clGetMemObjectInfo(cl_mem memobj, cl_mem_info param_name, size_t param_value_size,
    [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_error clGetImageInfo(cl_mem image, cl_image_info param_name, size_t param_value_size,
    [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_error clGetPipeInfo(cl_mem pipe, cl_pipe_info param_name, size_t param_value_size,
    [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_error clSetMemObjectDestructorCallback(cl_mem memobj, void *pfn_notify, void *user_data);
void *clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment);
void clSVMFree(cl_context context, void *svm_pointer);
cl_sampler clCreateSamplerWithProperties(cl_context context, const cl_sampler_properties *sampler_properties,
    [[supply]] cl_error *errcode_ret);
cl_error clRetainSampler(cl_sampler sampler);
cl_error clReleaseSampler(cl_sampler sampler);
cl_error clGetSamplerInfo(cl_sampler sampler, cl_sampler_info param_name, size_t param_value_size,
    [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, [[count(count)]] const char **strings,
    [[count(count)]] const size_t *lengths, [[supply]] cl_error *errcode_ret);
cl_program clCreateProgramWithBinary(cl_context context, cl_uint num_devices,
    [[count(num_devices)]] const cl_device_id *device_list, [[count(num_devices)]] const size_t *lengths,
    const unsigned char **binaries, [[count(num_devices)]] cl_int *binary_status, [[supply]] cl_error *errcode_ret);
cl_program clCreateProgramWithBuiltInKernels(cl_context context, cl_uint num_devices,
    [[count(num_devices)]] const cl_device_id *device_list, const char *kernel_names,
    [[supply]] cl_error *errcode_ret);
cl_program clCreateProgramWithIL(cl_context context, const void *il, size_t length, [[supply]] cl_error *errcode_ret);
cl_error clRetainProgram(cl_program program);
cl_error clReleaseProgram(cl_program program);
cl_error clBuildProgram(cl_program program, cl_uint num_devices,
    [[count(num_devices)]] const cl_device_id *device_list, const char *options, void *pfn_notify, void *user_data);
cl_error clCompileProgram(cl_program program, cl_uint num_devices,
    [[count(num_devices)]] const cl_device_id *device_list, const char *options, cl_uint num_input_headers,
    const cl_program *input_headers, const char **header_include_names, void *pfn_notify, void *user_data);
cl_program clLinkProgram(cl_context context, cl_uint num_devices,
    [[count(num_devices)]] const cl_device_id *device_list, const char *options, cl_uint num_input_programs,
    [[count(num_input_programs)]] const cl_program *input_programs, void *pfn_notify, void *user_data,
    [[supply]] cl_error *errcode_ret);
cl_error clSetProgramReleaseCallback(cl_program program, void *pfn_notify, void *user_data);
cl_error clSetProgramSpecializationConstant(cl_program program, cl_uint spec_id, size_t spec_size,
    const void *spec_value);
cl_error clUnloadPlatformCompiler(cl_platform_id platform);
cl_error clGetProgramInfo(cl_program program, cl_program_info param_name, size_t param_value_size,
    [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_error clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info param_name,
    size_t param_value_size, [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_kernel clCreateKernel(cl_program program, const char *kernel_name, [[supply]] cl_error *errcode_ret);
cl_error clCreateKernelsInProgram(cl_program program, cl_uint num_kernels, [[count(num_kernels)]] cl_kernel *kernels,
    cl_uint *num_kernels_ret);
cl_kernel clCloneKernel(cl_kernel source_kernel, [[supply]] cl_error *errcode_ret);
cl_error clRetainKernel(cl_kernel kernel);
cl_error clReleaseKernel(cl_kernel kernel);
cl_error clSetKernelArg(cl_kernel kernel, cl_uint arg_index, size_t arg_size,
    [[count(arg_size)]] const void *arg_value);
cl_error clSetKernelArgSVMPointer(cl_kernel kernel, cl_uint arg_index, const void *arg_value);
cl_error clSetKernelExecInfo(cl_kernel kernel, cl_kernel_exec_info param_name, size_t param_value_size,
    [[count(param_value_size)]] const void *param_value);
cl_error clGetKernelInfo(cl_kernel kernel, cl_kernel_info param_name, size_t param_value_size,
    [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_error clGetKernelArgInfo(cl_kernel kernel, cl_uint arg_indx, cl_kernel_arg_info param_name,
    size_t param_value_size, [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_error clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info param_name,
    size_t param_value_size, [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_error clGetKernelSubGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_sub_group_info param_name,
    size_t input_value_size, const void *input_value, size_t param_value_size,
    [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_error clWaitForEvents(cl_uint num_events, [[count(num_events)]] const cl_event *event_list);
cl_error clGetEventInfo(cl_event event, cl_event_info param_name, size_t param_value_size,
    [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_event clCreateUserEvent(cl_context context, [[supply]] cl_error *errcode_ret);
cl_error clRetainEvent(cl_event event);
cl_error clReleaseEvent(cl_event event);
cl_error clSetUserEventStatus(cl_event event, cl_execution_status execution_status);
cl_error clSetEventCallback(cl_event event, cl_int command_exec_callback_type, void *pfn_notify, void *user_data);
cl_error clGetEventProfilingInfo(cl_event event, cl_profiling_info param_name, size_t param_value_size,
    [[count(param_value_size)]] void *param_value, size_t *param_value_size_ret);
cl_error clFlush(cl_command_queue command_queue);
cl_error clFinish(cl_command_queue command_queue);
cl_error clEnqueueReadBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_read, size_t offset,
    size_t size, void *ptr, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueReadBufferRect(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_read,
    const size_t buffer_origin[3], const size_t host_origin[3], const size_t region[3], size_t buffer_row_pitch,
    size_t buffer_slice_pitch, size_t host_row_pitch, size_t host_slice_pitch, void *ptr,
    cl_uint num_events_in_wait_list, [[count(num_events_in_wait_list)]] const cl_event *event_wait_list,
    cl_event *event);
cl_error clEnqueueWriteBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_write, size_t offset,
    size_t size, const void *ptr, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueWriteBufferRect(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_write,
    const size_t buffer_origin[3], const size_t host_origin[3], const size_t region[3], size_t buffer_row_pitch,
    size_t buffer_slice_pitch, size_t host_row_pitch, size_t host_slice_pitch, const void *ptr,
    cl_uint num_events_in_wait_list, [[count(num_events_in_wait_list)]] const cl_event *event_wait_list,
    cl_event *event);
cl_error clEnqueueFillBuffer(cl_command_queue command_queue, cl_mem buffer,
    [[count(pattern_size)]] const void *pattern, size_t pattern_size, size_t offset, size_t size,
    cl_uint num_events_in_wait_list, [[count(num_events_in_wait_list)]] const cl_event *event_wait_list,
    cl_event *event);
cl_error clEnqueueCopyBuffer(cl_command_queue command_queue, cl_mem src_buffer, cl_mem dst_buffer, size_t src_offset,
    size_t dst_offset, size_t size, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueCopyBufferRect(cl_command_queue command_queue, cl_mem src_buffer, cl_mem dst_buffer,
    const size_t src_origin[3], const size_t dst_origin[3], const size_t region[3], size_t src_row_pitch,
    size_t src_slice_pitch, size_t dst_row_pitch, size_t dst_slice_pitch, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueReadImage(cl_command_queue command_queue, cl_mem image, cl_bool blocking_read,
    const size_t origin[3], const size_t region[3], size_t row_pitch, size_t slice_pitch, void *ptr,
    cl_uint num_events_in_wait_list, [[count(num_events_in_wait_list)]] const cl_event *event_wait_list,
    cl_event *event);
cl_error clEnqueueWriteImage(cl_command_queue command_queue, cl_mem image, cl_bool blocking_write,
    const size_t origin[3], const size_t region[3], size_t input_row_pitch, size_t input_slice_pitch, const void *ptr,
    cl_uint num_events_in_wait_list, [[count(num_events_in_wait_list)]] const cl_event *event_wait_list,
    cl_event *event);
cl_error clEnqueueFillImage(cl_command_queue command_queue, cl_mem image, const void *fill_color,
    const size_t origin[3], const size_t region[3], cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueCopyImage(cl_command_queue command_queue, cl_mem src_image, cl_mem dst_image,
    const size_t src_origin[3], const size_t dst_origin[3], const size_t region[3], cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueCopyImageToBuffer(cl_command_queue command_queue, cl_mem src_image, cl_mem dst_buffer,
    const size_t src_origin[3], const size_t region[3], size_t dst_offset, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueCopyBufferToImage(cl_command_queue command_queue, cl_mem src_buffer, cl_mem dst_image,
    size_t src_offset, const size_t dst_origin[3], const size_t region[3], cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
void *clEnqueueMapBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_map, cl_map_flags map_flags,
    size_t offset, size_t size, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event,
    [[supply]] cl_error *errcode_ret);
void *clEnqueueMapImage(cl_command_queue command_queue, cl_mem image, cl_bool blocking_map, cl_map_flags map_flags,
    const size_t origin[3], const size_t region[3], size_t *image_row_pitch, size_t *image_slice_pitch,
    cl_uint num_events_in_wait_list, [[count(num_events_in_wait_list)]] const cl_event *event_wait_list,
    cl_event *event, [[supply]] cl_error *errcode_ret);
cl_error clEnqueueUnmapMemObject(cl_command_queue command_queue, cl_mem memobj, void *mapped_ptr,
    cl_uint num_events_in_wait_list, [[count(num_events_in_wait_list)]] const cl_event *event_wait_list,
    cl_event *event);
cl_error clEnqueueMigrateMemObjects(cl_command_queue command_queue, cl_uint num_mem_objects,
    [[count(num_mem_objects)]] const cl_mem *mem_objects, cl_mem_migration_flags flags,
    cl_uint num_events_in_wait_list, [[count(num_events_in_wait_list)]] const cl_event *event_wait_list,
    cl_event *event);
cl_error clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel, cl_uint work_dim,
    [[count(work_dim)]] const size_t *global_work_offset, [[count(work_dim)]] const size_t *global_work_size,
    [[count(work_dim)]] const size_t *local_work_size, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueNativeKernel(cl_command_queue command_queue, void *user_func, void *args, size_t cb_args,
    cl_uint num_mem_objects, const cl_mem *mem_list, const void **args_mem_loc, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueMarkerWithWaitList(cl_command_queue command_queue, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueBarrierWithWaitList(cl_command_queue command_queue, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueSVMFree(cl_command_queue command_queue, cl_uint num_svm_pointers, void *svm_pointers[],
    void *pfn_free_func, void *user_data, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueSVMMemcpy(cl_command_queue command_queue, cl_bool blocking_copy, void *dst_ptr, const void *src_ptr,
    size_t size, cl_uint num_events_in_wait_list, [[count(num_events_in_wait_list)]] const cl_event *event_wait_list,
    cl_event *event);
cl_error clEnqueueSVMMemFill(cl_command_queue command_queue, void *svm_ptr,
    [[count(pattern_size)]] const void *pattern, size_t pattern_size, size_t size, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueSVMMap(cl_command_queue command_queue, cl_bool blocking_map, cl_map_flags flags, void *svm_ptr,
    size_t size, cl_uint num_events_in_wait_list, [[count(num_events_in_wait_list)]] const cl_event *event_wait_list,
    cl_event *event);
cl_error clEnqueueSVMUnmap(cl_command_queue command_queue, void *svm_ptr, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
cl_error clEnqueueSVMMigrateMem(cl_command_queue command_queue, cl_uint num_svm_pointers, const void **svm_pointers,
    const size_t *sizes, cl_mem_migration_flags flags, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
void *clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *func_name);
cl_error clSetCommandQueueProperty(cl_command_queue command_queue, cl_command_queue_properties properties,
    cl_bool enable, cl_command_queue_properties *old_properties);
cl_mem clCreateImage2D(cl_context context, cl_mem_flags flags, const cl_image_format *image_format,
    size_t image_width, size_t image_height, size_t image_row_pitch, void *host_ptr,
    [[supply]] cl_error *errcode_ret);
cl_mem clCreateImage3D(cl_context context, cl_mem_flags flags, const cl_image_format *image_format,
    size_t image_width, size_t image_height, size_t image_depth, size_t image_row_pitch, size_t image_slice_pitch,
    void *host_ptr, [[supply]] cl_error *errcode_ret);
cl_error clEnqueueMarker(cl_command_queue command_queue, cl_event *event);
cl_error clEnqueueWaitForEvents(cl_command_queue command_queue, cl_uint num_events,
    [[count(num_events)]] const cl_event *event_list);
cl_error clEnqueueBarrier(cl_command_queue command_queue);
cl_error clUnloadCompiler(void);
void *clGetExtensionFunctionAddress(const char *func_name);
cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
    [[supply]] cl_error *errcode_ret);
cl_sampler clCreateSampler(cl_context context, cl_bool normalized_coords, cl_addressing_mode addressing_mode,
    cl_filter_mode filter_mode, [[supply]] cl_error *errcode_ret);
cl_error clEnqueueTask(cl_command_queue command_queue, cl_kernel kernel, cl_uint num_events_in_wait_list,
    [[count(num_events_in_wait_list)]] const cl_event *event_wait_list, cl_event *event);
