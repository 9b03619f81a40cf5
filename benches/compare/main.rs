//! Measures Cinnabar beside Kvrocks and Redis. Run it with `make bench`.
//!
//! `docs/performance.md` gives the method. A missed target is reported; a wrong reply or a dead
//! server ends the program with a failure.

mod chart;
mod churn;
mod clustering;
mod cold;
mod datasets;
mod delete;
mod expiry;
mod import;
mod jobs;
mod load;
mod memory;
mod neighbour;
mod options;
mod replica;
mod replies;
mod restart;
mod servers;
mod showcase;
mod suites;
mod sweep;
mod targets;
mod template;
mod text;
mod throughput;
mod trial;
mod workloads;

#[path = "../../tests/support/client.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod client;
#[path = "../../tests/support/cluster.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod cluster;
#[path = "../../tests/support/process.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod process;

use std::process::ExitCode;

use options::Options;
use targets::Targets;

fn main() -> ExitCode {
    let options = match Options::from_arguments() {
        Ok(options) => options,
        Err(error) => {
            eprintln!("error: {error} (see --help)");
            return ExitCode::from(2);
        }
    };
    // The system's temporary directory is often in memory, where a disk would go unmeasured.
    tempfile::env::override_temp_dir(&options.directory).expect("the first override");

    servers::print_versions(&options);
    let mut targets = Targets::default();
    for suite in &options.suites {
        (suite.run)(&options, &mut targets);
    }
    targets.print();
    ExitCode::SUCCESS
}
