//! A real MongoDB: back up, drill, destroy, restore, compare.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::MongoDb;

use super::{Job, assert_failed, assert_reports};

const ENGINE: [&str; 1] = ["--engine=mongodb"];

#[test]
fn every_collection_comes_back_and_a_cut_archive_changes_nothing() -> Result<()> {
    let server = MongoDb::start()?;
    let orders: Vec<_> =
        (0..3000).map(|id| json!({"_id": id, "item": "größe"}).to_string()).collect();
    server.import("orders", &orders.join("\n"))?;
    server.import("notes", r#"{"_id": 1}"#)?;
    let job = Job::new("mongodb/app/dump")?.with("MONGODB_URI", &server.uri);
    let job = job.with("MONGODB_USER", MongoDb::USER).with("MONGODB_PASSWORD", "wrong");
    assert_failed(&job.run("backup", &ENGINE)?, "uthentication failed");
    let job = job.with("MONGODB_PASSWORD", MongoDb::PASSWORD);
    let (before, checksum, object) =
        (server.export("orders")?, job.back_up(&ENGINE)?, job.object()?);

    let drill = |check| job.drill(&checksum, &[ENGINE[0], "--check", check]);
    assert_eq!(
        drill(r#"shop.orders {"_id": 2999}"#)?,
        json!({"restorable": "2 collections, 3001 documents"})
    );
    assert_reports(&drill(r#"shop.orders {"_id": 3000}"#)?, "checkFailed", "no document");

    server.import("orders", r#"{"_id": "intruder"}"#)?;
    let cut = job.replace(&object[..object.len() / 2])?;
    assert_failed(&job.restore(&cut, &ENGINE)?, "nothing was restored");
    assert_reports(&job.drill(&cut, &ENGINE)?, "restoreFailed", "ends before");
    assert_eq!(server.export("orders")?, "{\"_id\":\"intruder\"}\n");

    job.overwrite(&object)?;
    let report = job.restore(&checksum, &ENGINE)?;
    assert!(report["restored"].is_object(), "{report}");
    assert_eq!(server.export("orders")?, before);
    Ok(())
}
