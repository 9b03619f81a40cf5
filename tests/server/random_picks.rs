//! What random picks must get right that Redis, with everything in memory, need not.

use std::collections::HashSet;
use std::io::Write;

use crate::support::cinnabar;
use crate::support::client::{Client, Reply, words};

#[test]
fn an_endless_negative_count_is_refused() {
    let server = cinnabar("");
    let mut client = Client::connect(server.port);
    client.run("SADD s a");
    client.socket().write_all(b"SRANDMEMBER s -9223372036854775807\r\n").unwrap();
    assert!(client.receive().unwrap().text().contains("may not exceed 1gb"));
    assert_eq!(client.run("SRANDMEMBER s -3").items().len(), 3);
}

#[test]
fn members_in_memory_are_no_likelier_than_those_on_disk() {
    let server = cinnabar("");
    let mut client = Client::connect(server.port);
    client.pipeline((0..60_000).map(|member| words(&format!("SADD s m{member}"))));
    let mut warm_picks = 0;
    for _ in 0..20 {
        client.run("DEBUG EVICT");
        let page = client.run("SSCAN s 0 COUNT 30000");
        let warm: HashSet<_> = page.items()[1].items().iter().map(Reply::bytes).collect();
        warm_picks +=
            (0..100).filter(|_| warm.contains(client.run("SRANDMEMBER s").bytes())).count();
    }
    // Six standard deviations around a half. Drawing again after a miss would give far more.
    assert!((865..1135).contains(&warm_picks), "{warm_picks} of 2000");
}
