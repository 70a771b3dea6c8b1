/* tracedctl record: runs a command under a private daemon. */
#include "ctl/cli/arguments.h"
#include "ctl/record/automatic.h"
#include "ctl/record/calls/setup.h"
#include "ctl/record/kernel.h"
#include "ctl/record/launch.h"
#include "ctl/record/recording.h"
#include "ctl/remote/input.h"
#include "ctl/view/session.h"

typedef struct Record {
    Recording recording;
    SessionSpec spec;
    Automatic automatic;
    CallSetup calls;
    KernelSetup kernel;
    GPtrArray *given;
    bool no_preload;
} Record;

static const Option record_options[] = {
    { "no-preload", 0, OPTION_FLAG, offsetof(Record, no_preload), NULL,
      "do not load libtraced for TRACED_OPTIONAL code" },
    { NULL },
};

static void record_clear(Record *record) {
    recording_clear(&record->recording);
    session_spec_clear(&record->spec);
    kernel_setup_clear(&record->kernel);
    call_setup_clear(&record->calls);
    g_ptr_array_unref(record->given);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Record, record_clear)

static bool record_command(Record *record, char **command, int *ret_status, GError **error) {
    Recording *recording = &record->recording;
    g_autoptr(Launch) launch = launch_new(command, &record->spec, !record->no_preload, error);
    if (launch && (record->spec.triggers || keep_is_given(&record->spec.keep)))
        launch->output_path = recording->file_path ? recording->path : DEFAULT_CAPTURE;
    if (!launch || !automatic_prepare(&record->automatic, &launch->environment, error) ||
        !call_setup_prepare(&record->calls, command[0], NULL, &launch->environment, error) ||
        !recording_open_capture(recording, error) ||
        !launch_start_session(launch, record->given, recording->capture_fd, error))
        return false;
    launch->keeps_stdout = is_standard_output(recording->path);
    kernel_setup_follow(&record->kernel, launch);
    if (!launch_run(launch, ret_status, error)) {
        g_prefix_error(error, "%s holds only the start of the run: ", recording->capture_path);
        return false;
    }
    if (!call_setup_complete(&record->calls, recording->capture_fd, error) ||
        !kernel_setup_complete(&record->kernel, recording->capture_fd, error) ||
        !recording_finish_capture(recording, error))
        return false;

    const Pb__SessionStatus *status = launch->outcome->sessions[0];
    session_say_outcome(status, recording_label(recording));
    bool is_filtered =
        record->spec.categories || record->spec.filters || record->spec.paused || record->spec.delay_ns;
    bool lacks_calls = record->calls.libraries && !record->calls.saw_calls && !is_filtered;
    if (lacks_calls)
        call_setup_say_none_seen(&record->calls);
    if (!automatic_say_missing(&record->automatic, recording->capture_fd, is_filtered) && !lacks_calls &&
        status->n_events + status->n_lost == 0)
        session_say_why_empty(
            status, &record->spec,
            "the program ran no trace macro. Instrument it with <traced.h>, or trace it as it is with "
            "--functions, --python or --calls LIB; a cleared environment also hides the daemon");
    return true;
}

static bool run(Invocation *invocation, GError **error) {
    g_auto(Record) record = { RECORDING_INIT, .given = g_ptr_array_new_with_free_func(g_free) };
    const OptionGroup groups[] = {
        { recording_options, &record.recording },
        { session_options, &record.spec, record.given },
        { session_storage_options, &record.spec, record.given },
        { automatic_options, &record.automatic },
        { calls_option, &record.calls },
        { call_setup_options, &record.calls },
        { kernel_options, &record.kernel },
        { record_options, &record },
        { NULL },
    };
    char **command = cli_parse_command(invocation, groups, error);
    if (!command || !kernel_setup_check(&record.kernel, error) || !session_spec_check(&record.spec, error) ||
        !recording_prepare(&record.recording, error))
        return false;

    invocation->status = launch_check_command(command);
    return invocation->status != 0 || record_command(&record, command, &invocation->status, error);
}

const Verb verb_record = {
    .name = "record",
    .arguments = "[OPTION...] -- COMMAND [ARGUMENT...]",
    .summary = "Run a command and record it and its descendants",
    .details =
        "It needs no root and no running daemon. Signals and the exit status are passed on. An earlier capture of\n"
        "the same name is kept as FILE.old. With '-o -' the command's own output goes to standard error.",
    .examples = "tracedctl record -- ./server --port 8080\n"
                "tracedctl record -o run.pftrace --category db,net -- ./server\n"
                "tracedctl record --functions --min-duration 50us -- ./app\n"
                "tracedctl record --keep 30s --trigger 'slow:frame>16ms' -- ./game\n"
                "tracedctl record --python -- python3 app.py\n"
                "tracedctl record --calls libsqlite3 --call-sites -- ./app\n"
                "tracedctl record --filter 'parse.*' --meta commit=$(git rev-parse HEAD) -- make check",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .limits = TAKES_ALL_LIMITS,
    .run = run,
};
