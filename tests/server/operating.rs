//! What an operator does beside sending commands: run a subcommand, read `INFO`, look at files.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::client::Client;
use crate::support::program;

/// Runs a subcommand on a data directory. Either way, yields all that it printed.
pub fn tool(words: &[impl AsRef<OsStr>], directory: &Path) -> Result<String, String> {
    let output = Command::new(program()).args(words).arg("--dir").arg(directory).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    match output.status.code() {
        Some(0) => Ok(text),
        Some(1) => Err(text),
        _ => panic!("it ended with {}: {text}", output.status),
    }
}

#[track_caller]
pub fn assert_sound(directory: &Path) {
    if let Err(faults) = tool(&["check"], directory) {
        panic!("{faults}");
    }
}

pub fn info(client: &mut Client, name: &str) -> String {
    client.info(name).unwrap_or_else(|| panic!("INFO has no {name}"))
}

pub fn figure(client: &mut Client, name: &str) -> u64 {
    info(client, name).parse().unwrap()
}

/// Every file under `path`, in order.
pub fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.into()] };
    let mut found: Vec<_> = entries.flat_map(|entry| files(&entry.unwrap().path())).collect();
    found.sort();
    found
}

pub fn tables(path: &Path) -> Vec<PathBuf> {
    files(path).into_iter().filter(|it| it.extension() == Some("sst".as_ref())).collect()
}

pub fn bytes_under(path: &Path) -> u64 {
    files(path).iter().filter_map(|path| fs::metadata(path).ok()).map(|it| it.len()).sum()
}

pub fn copy_tree(from: &Path, to: &Path) {
    for file in files(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

/// Flips a bit at a fraction of a file's length. Doing so again repairs it.
pub fn flip(path: &Path, fraction: f64) {
    let mut bytes = fs::read(path).unwrap();
    // A segment of the log may end in padding.
    let length = bytes.iter().rposition(|&byte| byte != 0).unwrap();
    let offset = (length as f64 * fraction) as usize;
    bytes[offset] ^= 4;
    fs::write(path, bytes).unwrap();
}

/// Compiles a file of this folder into a library for `LD_PRELOAD`.
#[cfg(target_os = "linux")]
pub fn preloadable(name: &str, into: &Path) -> PathBuf {
    let source = format!("{}/tests/server/{name}.rs", env!("CARGO_MANIFEST_DIR"));
    let library = into.join(format!("{name}.so"));
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", &source, "-o"]);
    assert!(rustc.arg(&library).status().unwrap().success());
    library
}
