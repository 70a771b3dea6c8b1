/* The file, socket, memory and pthread calls of the GNU C library, for tracedctl's --calls and --library. */
// clang-format off

typedef struct FILE FILE;
typedef struct DIR DIR;
typedef void *pthread_t;

typedef enum [[flags]] {
    O_RDONLY [[mask(3)]] = 0, O_WRONLY [[mask(3)]] = 1, O_RDWR [[mask(3)]] = 2, O_CREAT = 0100, O_EXCL = 0200,
    O_NOCTTY = 0400, O_TRUNC = 01000, O_APPEND = 02000, O_NONBLOCK = 04000, O_SYNC = 04010000, O_DSYNC = 010000,
#ifdef __aarch64__
    O_TMPFILE = 020040000, O_DIRECTORY = 040000, O_NOFOLLOW = 0100000, O_DIRECT = 0200000,
#else
    O_TMPFILE = 020200000, O_DIRECTORY = 0200000, O_NOFOLLOW = 0400000, O_DIRECT = 040000,
#endif
    O_NOATIME = 01000000, O_CLOEXEC = 02000000, O_PATH = 010000000
} open_flags;
typedef enum [[flags]] { O_NONBLOCK = 04000, O_CLOEXEC = 02000000 } descriptor_flags;
typedef enum { AT_FDCWD = -100 } directory_fd;
typedef enum [[flags]] {
    AT_SYMLINK_NOFOLLOW = 0x100, AT_REMOVEDIR = 0x200, AT_SYMLINK_FOLLOW = 0x400, AT_NO_AUTOMOUNT = 0x800,
    AT_EMPTY_PATH = 0x1000
} at_flags;
typedef enum [[flags]] { F_OK, R_OK = 4, W_OK = 2, X_OK = 1 } access_mode;
typedef enum { SEEK_SET, SEEK_CUR, SEEK_END, SEEK_DATA, SEEK_HOLE } seek_origin;
typedef enum {
    F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_GETLK, F_SETLK, F_SETLKW, F_SETOWN, F_GETOWN, F_OFD_GETLK = 36,
    F_OFD_SETLK, F_OFD_SETLKW, F_DUPFD_CLOEXEC = 1030, F_SETPIPE_SZ, F_GETPIPE_SZ, F_ADD_SEALS, F_GET_SEALS
} fcntl_command;
typedef enum [[flags]] { LOCK_SH = 1, LOCK_EX = 2, LOCK_NB = 4, LOCK_UN = 8 } lock_operation;

/* Files. */
[[errno]] int open(const char *path, open_flags flags, ...), open64(const char *path, open_flags flags, ...);
[[errno]] int __open_2(const char *path, open_flags flags), __open64_2(const char *path, open_flags flags);
[[errno]] int openat(directory_fd directory, const char *path, open_flags flags, ...);
[[errno]] int openat64(directory_fd directory, const char *path, open_flags flags, ...);
[[errno]] int creat(const char *path, mode_t mode), creat64(const char *path, mode_t mode);
[[errno]] int mkstemp([[out]] char *template), mkstemp64([[out]] char *template);
[[errno]] int close(int fd), fsync(int fd), fdatasync(int fd), dup(int fd), dup2(int fd, int new_fd);
[[errno]] int dup3(int fd, int new_fd, descriptor_flags flags), pipe(int fds[2]), pipe2(int fds[2], descriptor_flags flags);
[[errno]] ssize_t read(int fd, [[count(return)]] void *buffer, size_t size);
[[errno]] ssize_t __read_chk(int fd, [[count(return)]] void *buffer, size_t size, size_t capacity);
[[errno]] ssize_t pread(int fd, [[count(return)]] void *buffer, size_t size, off_t offset);
[[errno]] ssize_t pread64(int fd, [[count(return)]] void *buffer, size_t size, off_t offset);
[[errno]] ssize_t write(int fd, [[count(size)]] const void *buffer, size_t size);
[[errno]] ssize_t pwrite(int fd, [[count(size)]] const void *buffer, size_t size, off_t offset);
[[errno]] ssize_t pwrite64(int fd, [[count(size)]] const void *buffer, size_t size, off_t offset);
[[errno]] ssize_t readv(int fd, const struct iovec *parts, int count), writev(int fd, const struct iovec *parts, int count);
[[errno]] ssize_t sendfile(int to, int from, off_t *offset, size_t size), sendfile64(int to, int from, off_t *offset, size_t size);
[[errno]] ssize_t copy_file_range(int from, off_t *from_offset, int to, off_t *to_offset, size_t size, unsigned flags);
[[errno]] off_t lseek(int fd, off_t offset, seek_origin origin), lseek64(int fd, off_t offset, seek_origin origin);
[[errno]] int truncate(const char *path, off_t size), ftruncate(int fd, off_t size), ftruncate64(int fd, off_t size);
errno_t posix_fallocate(int fd, off_t offset, off_t size), posix_fadvise(int fd, off_t offset, off_t size, int advice);
[[errno]] int fcntl(int fd, fcntl_command command, ...), fcntl64(int fd, fcntl_command command, ...);
[[errno]] int ioctl(int fd, unsigned long request, ...), flock(int fd, lock_operation operation);
[[errno]] int stat(const char *path, struct stat *status), stat64(const char *path, struct stat *status);
[[errno]] int lstat(const char *path, struct stat *status), lstat64(const char *path, struct stat *status);
[[errno]] int fstat(int fd, struct stat *status), fstat64(int fd, struct stat *status);
[[errno]] int fstatat(directory_fd directory, const char *path, struct stat *status, at_flags flags);
[[errno]] int fstatat64(directory_fd directory, const char *path, struct stat *status, at_flags flags);
[[errno]] int statx(directory_fd directory, const char *path, at_flags flags, unsigned mask, struct statx *status);
[[errno]] int statfs(const char *path, struct statfs *status), fstatfs(int fd, struct statfs *status);
[[errno]] int access(const char *path, access_mode mode);
[[errno]] int faccessat(directory_fd directory, const char *path, access_mode mode, int flags);
[[errno]] int unlink(const char *path), remove(const char *path), rmdir(const char *path), chdir(const char *path);
[[errno]] int unlinkat(directory_fd directory, const char *path, at_flags flags), fchdir(int fd);
[[errno]] int rename(const char *from, const char *to), link(const char *from, const char *to);
[[errno]] int renameat(directory_fd from_directory, const char *from, directory_fd to_directory, const char *to);
[[errno]] int symlink(const char *target, const char *path);
[[errno]] ssize_t readlink(const char *path, [[count(return)]] char *target, size_t size);
[[errno]] int mkdir(const char *path, mode_t mode), mkdirat(directory_fd directory, const char *path, mode_t mode);
[[errno]] int chmod(const char *path, mode_t mode), fchmod(int fd, mode_t mode);
[[errno]] int chown(const char *path, uid_t user, gid_t group), fchown(int fd, uid_t user, gid_t group);
[[errno]] char *getcwd(char *buffer, size_t size), *realpath(const char *path, char *buffer);
[[errno]] DIR *opendir(const char *path), *fdopendir(int fd);
struct dirent *readdir(DIR *directory), *readdir64(DIR *directory);
[[errno]] int closedir(DIR *directory);
mode_t umask(mode_t mask);
int isatty(int fd);

/* Streams. */
[[errno]] FILE *fopen(const char *path, const char *mode), *fopen64(const char *path, const char *mode);
[[errno]] FILE *fdopen(int fd, const char *mode), *freopen(const char *path, const char *mode, FILE *stream);
[[errno]] int fclose(FILE *stream), fflush(FILE *stream), fileno(FILE *stream);
size_t fread(void *buffer, size_t size, size_t count, FILE *stream);
size_t fwrite(const void *buffer, size_t size, size_t count, FILE *stream);
char *fgets(char *buffer, int size, FILE *stream);
ssize_t getline(char **line, size_t *capacity, FILE *stream);
[[errno]] int fputs(const char *text, FILE *stream), puts(const char *text), fputc(int byte, FILE *stream);
int fgetc(FILE *stream), feof(FILE *stream), ferror(FILE *stream);
int printf(const char *format, ...), fprintf(FILE *stream, const char *format, ...);
int __printf_chk(int level, const char *format, ...), __fprintf_chk(FILE *stream, int level, const char *format, ...);
[[errno]] int fseek(FILE *stream, long offset, seek_origin origin), fseeko(FILE *stream, off_t offset, seek_origin origin);
[[errno]] long ftell(FILE *stream), ftello(FILE *stream);

/* Sockets, and waiting for descriptors. */
typedef enum { AF_UNSPEC, AF_UNIX, AF_INET, AF_INET6 = 10, AF_NETLINK = 16, AF_PACKET, AF_VSOCK = 40 } address_family;
typedef enum [[flags]] {
    SOCK_STREAM [[mask(15)]] = 1, SOCK_DGRAM [[mask(15)]], SOCK_RAW [[mask(15)]], SOCK_SEQPACKET [[mask(15)]] = 5,
    SOCK_NONBLOCK = 04000, SOCK_CLOEXEC = 02000000
} socket_type;
typedef enum [[flags]] {
    MSG_OOB = 1, MSG_PEEK = 2, MSG_TRUNC = 0x20, MSG_DONTWAIT = 0x40, MSG_EOR = 0x80, MSG_WAITALL = 0x100,
    MSG_ERRQUEUE = 0x2000, MSG_NOSIGNAL = 0x4000, MSG_MORE = 0x8000, MSG_CMSG_CLOEXEC = 0x40000000
} message_flags;
typedef enum { IPPROTO_IP, SOL_SOCKET, IPPROTO_TCP = 6, IPPROTO_UDP = 17, IPPROTO_IPV6 = 41 } option_level;
typedef enum { SHUT_RD, SHUT_WR, SHUT_RDWR } shutdown_direction;
typedef enum { EPOLL_CTL_ADD = 1, EPOLL_CTL_DEL, EPOLL_CTL_MOD } epoll_operation;
typedef enum [[error]] {
    EAI_BADFLAGS = -1, EAI_NONAME = -2, EAI_AGAIN = -3, EAI_FAIL = -4, EAI_NODATA = -5, EAI_FAMILY = -6,
    EAI_SOCKTYPE = -7, EAI_SERVICE = -8, EAI_ADDRFAMILY = -9, EAI_MEMORY = -10, EAI_SYSTEM = -11, EAI_OVERFLOW = -12
} resolver_error;

[[errno]] int socket(address_family family, socket_type type, int protocol);
[[errno]] int socketpair(address_family family, socket_type type, int protocol, int fds[2]);
[[errno]] int bind(int fd, [[count(size)]] const void *address, socklen_t size), listen(int fd, int backlog);
[[errno]] int connect(int fd, [[count(size)]] const void *address, socklen_t size);
[[errno]] int accept(int fd, struct sockaddr *address, socklen_t *size), shutdown(int fd, shutdown_direction how);
[[errno]] int accept4(int fd, struct sockaddr *address, socklen_t *size, socket_type flags);
[[errno]] int getsockname(int fd, struct sockaddr *address, socklen_t *size);
[[errno]] int getpeername(int fd, struct sockaddr *address, socklen_t *size);
[[errno]] int getsockopt(int fd, option_level level, int option, void *value, socklen_t *size);
[[errno]] int setsockopt(int fd, option_level level, int option, [[count(size)]] const void *value, socklen_t size);
[[errno]] ssize_t send(int fd, [[count(size)]] const void *buffer, size_t size, message_flags flags);
[[errno]] ssize_t recv(int fd, [[count(return)]] void *buffer, size_t size, message_flags flags);
[[errno]] ssize_t sendto(int fd, [[count(size)]] const void *buffer, size_t size, message_flags flags,
                         [[count(address_size)]] const void *address, socklen_t address_size);
[[errno]] ssize_t recvfrom(int fd, [[count(return)]] void *buffer, size_t size, message_flags flags,
                           struct sockaddr *address, socklen_t *address_size);
[[errno]] ssize_t sendmsg(int fd, const struct msghdr *message, message_flags flags);
[[errno]] ssize_t recvmsg(int fd, struct msghdr *message, message_flags flags);
resolver_error getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **list);
void freeaddrinfo(struct addrinfo *list);
[[errno]] int poll(struct pollfd *fds, unsigned long count, int timeout_ms);
[[errno]] int ppoll(struct pollfd *fds, unsigned long count, const struct timespec *timeout, const void *signals);
[[errno]] int select(int count, void *readable, void *writable, void *exceptional, struct timeval *timeout);
[[errno]] int epoll_create1(descriptor_flags flags), eventfd(unsigned value, descriptor_flags flags);
[[errno]] int epoll_ctl(int epoll_fd, epoll_operation operation, int fd, struct epoll_event *event);
[[errno]] int epoll_wait(int epoll_fd, struct epoll_event *events, int capacity, int timeout_ms);

/* Memory. */
typedef enum [[flags]] { PROT_NONE, PROT_READ, PROT_WRITE, PROT_EXEC = 4 } protection;
typedef enum [[flags]] {
    MAP_SHARED_VALIDATE = 3, MAP_SHARED = 1, MAP_PRIVATE = 2, MAP_FIXED = 0x10, MAP_ANONYMOUS = 0x20,
    MAP_GROWSDOWN = 0x100, MAP_LOCKED = 0x2000, MAP_NORESERVE = 0x4000, MAP_POPULATE = 0x8000, MAP_STACK = 0x20000,
    MAP_HUGETLB = 0x40000, MAP_FIXED_NOREPLACE = 0x100000
} map_flags;
typedef enum [[flags]] { MREMAP_MAYMOVE = 1, MREMAP_FIXED = 2, MREMAP_DONTUNMAP = 4 } remap_flags;
typedef enum [[flags]] { MS_ASYNC = 1, MS_INVALIDATE = 2, MS_SYNC = 4 } sync_flags;
typedef enum {
    MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED, MADV_DONTNEED, MADV_FREE = 8, MADV_REMOVE, MADV_DONTFORK,
    MADV_DOFORK, MADV_HUGEPAGE = 14, MADV_NOHUGEPAGE, MADV_DONTDUMP, MADV_DODUMP, MADV_WIPEONFORK
} memory_advice;

[[errno]] void *malloc(size_t size), *calloc(size_t count, size_t size), *aligned_alloc(size_t alignment, size_t size);
/* These give NULL for a size of 0 too, which is no failure. */
void *realloc(void *memory, size_t size), *reallocarray(void *memory, size_t count, size_t size);
errno_t posix_memalign(void **memory, size_t alignment, size_t size);
void free(void *memory);
size_t malloc_usable_size(void *memory);
[[errno]] void *mmap(void *address, size_t size, protection protection, map_flags flags, int fd, off_t offset);
[[errno]] void *mmap64(void *address, size_t size, protection protection, map_flags flags, int fd, off_t offset);
[[errno]] void *mremap(void *address, size_t size, size_t new_size, remap_flags flags, ...), *sbrk(intptr_t increment);
[[errno]] int munmap(void *address, size_t size), mprotect(void *address, size_t size, protection protection);
[[errno]] int madvise(void *address, size_t size, memory_advice advice), msync(void *address, size_t size, sync_flags flags);
[[errno]] int mlock(const void *address, size_t size), munlock(const void *address, size_t size);
[[errno]] int memfd_create(const char *name, unsigned flags), shm_open(const char *name, open_flags flags, mode_t mode);
void *memcpy(void *to, const void *from, size_t size), *memmove(void *to, const void *from, size_t size);
void *memset(void *memory, int byte, size_t size), *memchr(const void *memory, int byte, size_t size);
int memcmp(const void *first, const void *second, size_t size);
[[errno]] char *strdup(const char *text);
size_t strlen(const char *text);
int strcmp(const char *first, const char *second);

/* Threads. */
typedef enum [[error]] { PTHREAD_BARRIER_SERIAL_THREAD [[success]] = -1, EINVAL = 22 } barrier_result;

errno_t pthread_create(pthread_t *thread, const void *attributes, void *(*start)(void *), void *argument);
errno_t pthread_join(pthread_t thread, void **value), pthread_detach(pthread_t thread), pthread_cancel(pthread_t thread);
errno_t pthread_kill(pthread_t thread, int signal), pthread_setname_np(pthread_t thread, const char *name);
errno_t pthread_sigmask(int how, const void *signals, void *old_signals), pthread_once(void *once, void (*run)(void));
pthread_t pthread_self(void);
void pthread_exit(void *value);
errno_t pthread_attr_init(void *attributes), pthread_attr_destroy(void *attributes);
errno_t pthread_attr_setstacksize(void *attributes, size_t size), pthread_attr_setdetachstate(void *attributes, int state);
errno_t pthread_mutex_init(void *mutex, const void *attributes), pthread_mutex_destroy(void *mutex);
errno_t pthread_mutex_lock(void *mutex), pthread_mutex_trylock(void *mutex), pthread_mutex_unlock(void *mutex);
errno_t pthread_mutex_timedlock(void *mutex, const struct timespec *deadline);
errno_t pthread_mutexattr_init(void *attributes), pthread_mutexattr_destroy(void *attributes);
errno_t pthread_mutexattr_settype(void *attributes, int type);
errno_t pthread_cond_init(void *condition, const void *attributes), pthread_cond_destroy(void *condition);
errno_t pthread_cond_signal(void *condition), pthread_cond_broadcast(void *condition);
errno_t pthread_cond_wait(void *condition, void *mutex);
errno_t pthread_cond_timedwait(void *condition, void *mutex, const struct timespec *deadline);
errno_t pthread_cond_clockwait(void *condition, void *mutex, clockid_t clock, const struct timespec *deadline);
errno_t pthread_rwlock_init(void *lock, const void *attributes), pthread_rwlock_destroy(void *lock);
errno_t pthread_rwlock_rdlock(void *lock), pthread_rwlock_wrlock(void *lock), pthread_rwlock_unlock(void *lock);
errno_t pthread_rwlock_tryrdlock(void *lock), pthread_rwlock_trywrlock(void *lock);
errno_t pthread_spin_lock(void *lock), pthread_spin_trylock(void *lock), pthread_spin_unlock(void *lock);
errno_t pthread_barrier_init(void *barrier, const void *attributes, unsigned count), pthread_barrier_destroy(void *barrier);
barrier_result pthread_barrier_wait(void *barrier);
errno_t pthread_key_create(unsigned *key, void (*destroy)(void *)), pthread_key_delete(unsigned key);
errno_t pthread_setspecific(unsigned key, const void *value);
void *pthread_getspecific(unsigned key);
[[errno]] int sem_init(void *semaphore, int shared, unsigned value), sem_destroy(void *semaphore);
[[errno]] int sem_wait(void *semaphore), sem_trywait(void *semaphore), sem_post(void *semaphore);

/* Processes and libraries. */
[[errno]] pid_t fork(void), waitpid(pid_t pid, int *status, int options);
[[errno]] int execve(const char *path, void *arguments, void *environment), execvp(const char *file, void *arguments);
[[errno]] int kill(pid_t pid, int signal), usleep(unsigned microseconds);
void exit(int status), _exit(int status);
char *getenv(const char *name);
void *dlopen(const char *path, int flags), *dlsym(void *library, const char *name);
int dlclose(void *library);
