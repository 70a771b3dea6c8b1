/* OpenUSD keeps its events in the process, so this also prints how many scopes and values it holds. */
#if __has_include(<pxr/base/trace/trace.h>)
#include <pxr/base/trace/collection.h>
#include <pxr/base/trace/reporterDataSourceCollector.h>
#include <pxr/base/trace/trace.h>

PXR_NAMESPACE_USING_DIRECTIVE

static inline void emit_scope() {
    TRACE_SCOPE("empty");
}

static inline void emit_with_arguments(int64_t id, const char *text) {
    static constexpr TraceStaticKeyData name("request"), id_key("id"), text_key("path");
    TraceScopeAuto scope(name, id_key, id, text_key, text);
}

static inline void emit_named(const char *name) {
    TRACE_SCOPE_DYNAMIC(name);
}

static inline void emit_counter(long value) {
    TRACE_COUNTER_VALUE("level", value);
}

struct EventCounter : TraceCollection::Visitor {
    long count = 0;

    void OnEvent(const TraceThreadId &, const TfToken &, const TraceEvent &event) override {
        using Type = TraceEvent::EventType;
        Type type = event.GetType();
        count += type == Type::Timespan || type == Type::End || type == Type::CounterValue;
    }
    bool AcceptsCategory(TraceCategoryId) override {
        return true;
    }
    void OnBeginCollection() override {
    }
    void OnEndCollection() override {
    }
    void OnBeginThread(const TraceThreadId &) override {
    }
    void OnEndThread(const TraceThreadId &) override {
    }
};

static void print_count() {
    EventCounter counter;
    for (const auto &collection : TraceReporterDataSourceCollector::New()->ConsumeData())
        collection->Iterate(counter);
    printf("%ld\n", counter.count);
}

#define BEFORE() TraceCollector::GetInstance().SetEnabled(true)
#define AFTER print_count
#include "driver.h"
#endif
