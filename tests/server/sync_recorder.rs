//! A library for `LD_PRELOAD` that notes how much of each log file has really been synced. It is no
//! module of the tests: `power_loss.rs` compiles it.
//!
//! After each sync it appends `<offset before the sync> <path>` to the file named by `SYNC_LEDGER`.
//! While that file is missing, syncs of the log fail.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;
use std::time::Duration;
use std::{env, fs, mem, thread};

const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

// SAFETY: these two replace libc's functions on purpose, and have the same signatures.
#[unsafe(no_mangle)]
pub extern "C" fn fsync(descriptor: c_int) -> c_int {
    sync(c"fsync", descriptor)
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    sync(c"fdatasync", descriptor)
}

fn sync(name: &CStr, descriptor: c_int) -> c_int {
    // SAFETY: libc defines both names, with this signature.
    let real: extern "C" fn(c_int) -> c_int =
        unsafe { mem::transmute(dlsym(RTLD_NEXT, name.as_ptr())) };
    let Some(entry) = ledger_entry(descriptor) else {
        return real(descriptor);
    };
    // A slow disk leaves time for a reply that does not wait for its sync to be noticed.
    thread::sleep(Duration::from_millis(2));
    let Ok(mut ledger) = fs::File::options().append(true).open(env::var("SYNC_LEDGER").unwrap())
    else {
        return -1;
    };
    let result = real(descriptor);
    if result == 0 {
        ledger.write_all(entry.as_bytes()).unwrap();
    }
    result
}

fn ledger_entry(descriptor: c_int) -> Option<String> {
    let link = format!("/proc/self/fd/{descriptor}");
    let path = fs::read_link(&link).ok()?;
    // The file's length would count the zeros that are written ahead of the log.
    let facts = fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).ok()?;
    let length = facts.lines().next()?.strip_prefix("pos:")?.trim();
    path.parent()?.ends_with("log").then(|| format!("{length} {}\n", path.display()))
}
