//! The reader of etcd snapshots. Once one has been accepted, each of its keys can be read.
#![no_main]
#![allow(dead_code)]

#[path = "../../crates/agent/src/etcd/bolt.rs"]
mod bolt;
#[path = "../../crates/agent/src/etcd/snapshot.rs"]
mod snapshot;

use std::io::Write;

// The two modules above import `crate::error::Error`.
use tenantry_agent as error;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::tempfile().expect("a scratch file");
    file.write_all(bytes).expect("room for the input");
    if let Ok(contents) = snapshot::Contents::read(file) {
        assert!(contents.entries().all(|entry| entry.is_ok()));
    }
});
