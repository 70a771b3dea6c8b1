//! Records the spans of [`tracing`] with the traced tracer.
//!
//! ```no_run
//! use tracing_subscriber::prelude::*;
//!
//! tracing_subscriber::registry().with(tracing_traced::layer()).init();
//! ```
//!
//! Each span is a task, so it keeps its length, children and fields while its future is suspended or moves to another
//! thread. Its target is the category, and its fields are arguments. A field named `traceparent` also sets the W3C
//! trace context. An event is a mark, and one of level `ERROR` fails the span that it occurs in.

mod library;

use library::Value;
use std::cell::RefCell;
use std::fmt::Debug;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

const TRACEPARENT: &str = "traceparent";

/// The layer that [`layer`] returns.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Layer;

/// Returns the layer to add to a subscriber.
pub fn layer() -> Layer {
    Layer
}

/// Returns the `traceparent` of the current span, to pass to another service. It needs no session.
pub fn traceparent() -> Option<String> {
    library::context()
}

/// The library adds an argument only to the innermost span, so fields wait here until their span is that.
struct Fields {
    is_recorded: bool,
    waiting: Vec<(&'static str, Value)>,
}

impl Fields {
    fn new() -> Self {
        Fields { is_recorded: library::is_enabled(), waiting: Vec::new() }
    }

    fn add(&mut self, field: &Field, value: impl FnOnce() -> Value) {
        if self.is_recorded || field.name() == TRACEPARENT {
            self.waiting.push((field.name(), value()));
        }
    }
}

impl Visit for Fields {
    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, || Value::Bool(value));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, || Value::Int(value));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, || Value::Uint(value));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, || Value::Double(value));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, || Value::Text(value.to_owned()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, || Value::Text(format!("{value:?}")));
    }
}

/// What the layer keeps with each span.
struct Task {
    id: u64,
    is_running: bool,
    waiting: Vec<(&'static str, Value)>,
}

impl Task {
    /// The task must be the innermost one on this thread.
    fn write_fields(&mut self) {
        for (key, value) in self.waiting.drain(..) {
            match &value {
                Value::Text(text) if key == TRACEPARENT => library::set_context(text),
                _ => library::argument(key, &value),
            }
        }
    }
}

/// A span may be entered again while it runs, even on another thread. Only the first of those enters runs its task.
struct Entered {
    task: u64,
    runs_task: bool,
}

thread_local! {
    static ENTERED: RefCell<Vec<Entered>> = RefCell::new(Vec::new());
}

/// Does nothing, and gives the default, while the thread is being torn down.
fn with_entered<T: Default>(action: impl FnOnce(&mut Vec<Entered>) -> T) -> T {
    ENTERED.try_with(|entered| action(&mut entered.borrow_mut())).unwrap_or_default()
}

/// Spans may be exited in any order, so the tasks above the exited one are left first, and entered again afterwards.
fn exit(entered: &mut Vec<Entered>, task: &mut Task) {
    let position = match entered.iter().rposition(|each| each.task == task.id) {
        Some(position) => position,
        None => return,
    };
    if !entered.remove(position).runs_task {
        return;
    }
    let above = entered[position..].iter().filter(|each| each.runs_task);
    above.clone().for_each(|_| library::leave_task());
    task.write_fields();
    library::leave_task();
    task.is_running = false;
    above.for_each(|each| library::enter_task(each.task));
}

fn with_task<S>(id: &Id, context: &Context<'_, S>, action: impl FnOnce(&mut Task))
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    if let Some(span) = context.span(id) {
        if let Some(task) = span.extensions_mut().get_mut::<Task>() {
            action(task);
        }
    }
}

impl<S> tracing_subscriber::Layer<S> for Layer
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::new();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            let id = library::create_task(span.metadata().target(), span.name());
            span.extensions_mut().replace(Task { id, is_running: false, waiting: fields.waiting });
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        // A field's Debug may itself use tracing, so it runs before the span is locked.
        let mut fields = Fields::new();
        values.record(&mut fields);
        with_task(id, &context, |task| {
            task.waiting.append(&mut fields.waiting);
            let innermost = with_entered(|entered| entered.iter().rfind(|each| each.runs_task).map(|each| each.task));
            if innermost == Some(task.id) {
                task.write_fields();
            }
        });
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        with_task(id, &context, |task| {
            with_entered(|entered| {
                entered.push(Entered { task: task.id, runs_task: !task.is_running });
                if !task.is_running {
                    task.is_running = true;
                    library::enter_task(task.id);
                    task.write_fields();
                }
            })
        });
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        with_task(id, &context, |task| with_entered(|entered| exit(entered, task)));
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        with_task(&id, &context, |task| {
            if !task.waiting.is_empty() && !task.is_running {
                library::enter_task(task.id);
                task.write_fields();
                library::leave_task();
            }
            library::end_task(task.id);
        });
    }

    // A mark is named after the event's place in the source, since messages are too many to be names.
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::new();
        if !fields.is_recorded {
            return;
        }
        let metadata = event.metadata();
        library::mark(metadata.target(), metadata.name());
        if *metadata.level() == Level::ERROR {
            event.record(&mut fields);
            let text = fields.waiting.iter().find_map(|field| match field {
                ("message" | "error", Value::Text(text)) => Some(text.as_str()),
                _ => None,
            });
            library::error(text.unwrap_or_else(|| metadata.name()));
        }
    }
}
