//! The functions of libtraced that the layer uses, behind safe wrappers. All text is copied before a call returns.

use std::os::raw::{c_char, c_int};

#[link(name = "traced")]
extern "C" {
    fn traced_enabled() -> c_int;
    fn traced_new_id() -> u64;
    fn traced_task_create(id: u64, category: *const c_char, name: *const c_char);
    fn traced_task_enter(id: u64);
    fn traced_task_leave();
    fn traced_task_end(id: u64);
    fn traced_mark(category: *const c_char, name: *const c_char);
    fn traced_error(text: *const c_char);
    fn traced_context_set(traceparent: *const c_char);
    fn traced_context_get(buffer: *mut c_char, size: usize) -> usize;
    fn traced_arg_bool(key: *const c_char, value: c_int);
    fn traced_arg_int(key: *const c_char, value: i64);
    fn traced_arg_uint(key: *const c_char, value: u64);
    fn traced_arg_double(key: *const c_char, value: f64);
    fn traced_arg_string(key: *const c_char, value: *const c_char);
}

const SHORT_TEXT: usize = 128;

pub enum Value {
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(String),
}

/// Lends `text` with a terminator. Most names are short, and need no allocation.
fn with_c_text<T>(text: &str, use_text: impl FnOnce(*const c_char) -> T) -> T {
    if text.len() >= SHORT_TEXT || text.contains('\0') {
        let long = text.replace('\0', "\\0") + "\0";
        return use_text(long.as_ptr().cast());
    }
    let mut short = [0u8; SHORT_TEXT];
    short[..text.len()].copy_from_slice(text.as_bytes());
    use_text(short.as_ptr().cast())
}

// SAFETY, for every call below: the library takes any number, and reads a text only up to its terminator.

pub fn is_enabled() -> bool {
    unsafe { traced_enabled() != 0 }
}

pub fn create_task(category: &str, name: &str) -> u64 {
    let id = unsafe { traced_new_id() };
    with_c_text(category, |category| {
        with_c_text(name, |name| unsafe { traced_task_create(id, category, name) })
    });
    id
}

pub fn enter_task(id: u64) {
    unsafe { traced_task_enter(id) }
}

pub fn leave_task() {
    unsafe { traced_task_leave() }
}

pub fn end_task(id: u64) {
    unsafe { traced_task_end(id) }
}

pub fn mark(category: &str, name: &str) {
    with_c_text(category, |category| with_c_text(name, |name| unsafe { traced_mark(category, name) }))
}

pub fn error(text: &str) {
    with_c_text(text, |text| unsafe { traced_error(text) })
}

pub fn set_context(traceparent: &str) {
    with_c_text(traceparent, |text| unsafe { traced_context_set(text) })
}

pub fn context() -> Option<String> {
    let mut buffer = [0u8; 64];
    // SAFETY: the library writes at most as many bytes as it is told there are.
    let length = unsafe { traced_context_get(buffer.as_mut_ptr().cast(), buffer.len()) };
    let text = buffer.get(..length).filter(|text| !text.is_empty())?;
    String::from_utf8(text.to_vec()).ok()
}

pub fn argument(key: &str, value: &Value) {
    with_c_text(key, |key| unsafe {
        match value {
            Value::Bool(flag) => traced_arg_bool(key, c_int::from(*flag)),
            Value::Int(number) => traced_arg_int(key, *number),
            Value::Uint(number) => traced_arg_uint(key, *number),
            Value::Double(number) => traced_arg_double(key, *number),
            Value::Text(text) => with_c_text(text, |text| traced_arg_string(key, text)),
        }
    })
}
