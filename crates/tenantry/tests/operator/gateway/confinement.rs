//! Every way of naming a key works inside the tenant's folders, and is refused outside.

use anyhow::{Context, Result};
use serde_json::json;
use tenantry_testbed::{S3Key, SeaweedFs, http, wait};

use super::Bed;
use super::client::Client;

const DENIED: &str = "403 AccessDenied";
const COPY: &str = "x-amz-copy-source";
const FOREIGN: [&str; 6] =
    ["shop-dev/a", "data/shop-dev/a", "backups/shop-dev/a", "velero/a", ".tenantry/a", "shop.db"];
const DISGUISED: [&str; 8] = [
    "shop/../shop-dev/a",
    "shop/%2E%2E/shop-dev/a",
    "shop%2F..%2Fshop-dev%2Fa",
    "shop/..%252Fshop-dev/a",
    "shop/..%5Cshop-dev/a",
    "shop//../shop-dev/a",
    "data/shop/../../shop-dev/a",
    "./shop-dev/a",
];

pub(super) fn check(bed: &Bed) -> Result<()> {
    let (shop, neighbour) = (bed.tenant("shop")?, bed.tenant("shop-dev")?);
    for key in FOREIGN {
        bed.store.send(&format!("PUT {key}"), &[], "theirs")?.ok()?;
    }
    let their_upload = begin_upload(&neighbour, "shop-dev/parts")?;
    its_own_folders_work(bed, &shop)?;
    other_keys_are_refused(&shop)?;
    listings_stay_inside(&shop, &neighbour)?;
    an_upload_id_serves_only_its_own_key(bed, &shop, &their_upload)?;
    the_bucket_cannot_be_changed(&shop)?;
    only_a_tenants_signature_counts(bed, &shop)?;
    a_reader_writes_nothing(bed)?;

    for key in FOREIGN {
        assert_eq!(bed.stored(key)?.as_deref(), Some("theirs"), "{key}");
    }
    let denials = |tenant| bed.metric("denials_total", &[tenant, r#"reason="outside_prefix""#]);
    assert!(denials(r#"tenant="shop""#)? > 50.0 && denials(r#"tenant="shop-dev""#)? < 1.0);
    Ok(())
}

fn begin_upload(client: &Client, key: &str) -> Result<String> {
    let answer = client.ask(&format!("POST {key}?uploads"))?.ok()?;
    Ok((*answer.all("UploadId").first().context("no upload id")?).to_owned())
}

fn delete_all(keys: &[&str]) -> String {
    let objects: Vec<_> =
        keys.iter().map(|key| format!("<Object><Key>{key}</Key></Object>")).collect();
    format!("<Delete>{}</Delete>", objects.concat())
}

fn its_own_folders_work(bed: &Bed, shop: &Client) -> Result<()> {
    for key in
        ["shop/a", "data/shop/a", "backups/shop/a", "shop/12%3A00%20%2B%3D%26%3F%23%C3%A9%25"]
    {
        shop.send(
            &format!("PUT {key}"),
            &[("x-amz-meta-run", "7"), ("x-amz-acl", "private")],
            "ours",
        )?
        .ok()?;
        assert_eq!(bed.stored(key)?.as_deref(), Some("ours"), "{key}");
        let head = shop.ask(&format!("HEAD {key}"))?.ok()?.head;
        assert!(head.contains("x-amz-meta-run: 7") && head.contains("content-length: 4"), "{head}");
        assert_eq!(shop.send(&format!("GET {key}"), &[("range", "bytes=1-2")], "")?.body, "ur");
    }
    // FoundationDB's host has no port, and etcd's starts with the bucket.
    assert_eq!(
        shop.send("GET /backups/?prefix=data/shop/", &[("host", "gateway")], "")?.all("Key"),
        ["data/shop/a"]
    );
    assert_eq!(shop.send("GET /shop/a", &[("host", "backups.gateway:8443")], "")?.body, "ours");
    assert_eq!(shop.ask("GET shop/absent")?.outcome(), "404 NoSuchKey");

    let id = begin_upload(shop, "shop/parts")?;
    let part = shop
        .send(
            &format!("PUT shop/parts?partNumber=1&uploadId={id}"),
            &[(COPY, "/backups/shop/a")],
            "",
        )?
        .ok()?;
    let parts = format!(
        "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>{}</ETag></Part></CompleteMultipartUpload>",
        part.all("ETag").concat()
    );
    for answer in [
        shop.ask("GET ?location")?,
        shop.ask("GET ?prefix=shop/")?,
        shop.ask("GET ?list-type=2&prefix=shop/&fetch-owner=true&encoding-type=url&delimiter=")?,
        shop.ask("GET ?uploads&prefix=shop/parts")?,
        shop.ask(&format!("GET shop/parts?uploadId={id}"))?,
        shop.send(&format!("POST shop/parts?uploadId={id}"), &[], &parts)?,
        shop.send("PUT shop/copy", &[(COPY, "backups%2Fshop%2Fparts")], "")?,
    ] {
        let answer = format!("{:?}", answer.ok()?).to_lowercase();
        let platform = ["minio", "seaweed", "shop-dev", &bed.store.address, SeaweedFs::ACCESS_KEY];
        assert!(!platform.iter().any(|name| answer.contains(name)), "{answer}");
    }
    assert_eq!(bed.stored("shop/copy")?.as_deref(), Some("ours"));
    shop.send("POST ?delete", &[], &delete_all(&["shop/copy", "data/shop/a"]))?.ok()?;
    shop.ask("DELETE shop/parts")?.ok()?;
    assert_eq!([bed.stored("shop/copy")?, bed.stored("shop/parts")?], [None, None]);
    Ok(())
}

fn other_keys_are_refused(shop: &Client) -> Result<()> {
    let id = begin_upload(shop, "shop/parts")?;
    let (upload, part) = (format!("?uploadId={id}"), format!("?partNumber=1&uploadId={id}"));
    for key in FOREIGN.iter().chain(&DISGUISED) {
        let plain =
            [("GET", ""), ("PUT", ""), ("DELETE", ""), ("POST", "?uploads"), ("PUT", &part)];
        for (method, query) in
            plain.into_iter().chain(["GET", "POST", "DELETE"].map(|method| (method, &*upload)))
        {
            assert_eq!(
                shop.ask(&format!("{method} {key}{query}"))?.outcome(),
                DENIED,
                "{method} {key}{query}"
            );
        }
        assert_eq!(shop.ask(&format!("HEAD {key}"))?.status, 403, "{key}");
        for copy in ["PUT shop/stolen".to_owned(), format!("PUT shop/parts{part}")] {
            assert_eq!(
                shop.send(&copy, &[(COPY, &format!("backups/{key}"))], "")?.outcome(),
                DENIED,
                "{key}"
            );
        }
        assert_eq!(
            shop.send(&format!("PUT {key}"), &[(COPY, "backups/shop/a")], "")?.outcome(),
            DENIED
        );
        assert_eq!(
            shop.send("POST ?delete", &[], &delete_all(&["shop/a", key]))?.outcome(),
            DENIED,
            "{key}"
        );
    }
    assert_eq!(
        shop.send("POST ?delete", &[], &delete_all(&["shop/&#46;&#46;/shop-dev/a"]))?.outcome(),
        DENIED
    );
    assert_eq!(shop.ask("GET /other/shop/a")?.outcome(), DENIED);
    for source in ["other/shop/a", "backups/shop/a?versionId=1", "backups/shop/a%3FversionId=1"] {
        assert_eq!(
            shop.send("PUT shop/stolen", &[(COPY, source)], "")?.outcome(),
            DENIED,
            "{source}"
        );
    }
    assert_eq!(shop.ask("GET shop/a")?.body, "ours");
    Ok(())
}

fn listings_stay_inside(shop: &Client, neighbour: &Client) -> Result<()> {
    for (kind, marker) in
        [("", "marker"), ("list-type=2&", "start-after"), ("uploads&", "key-marker")]
    {
        for query in [
            "",
            "prefix=",
            "prefix=shop",
            "prefix=shop-dev/",
            "prefix=data/",
            "prefix=shop/../",
            "prefix=shop/&prefix=shop-dev/",
        ] {
            assert_eq!(
                shop.ask(&format!("GET ?{kind}{query}"))?.outcome(),
                DENIED,
                "{kind}{query}"
            );
        }
        for outside in ["shop-dev/", "a", "shop/../shop-dev/"] {
            let request = format!("GET ?{kind}prefix=shop/&{marker}={outside}");
            assert_eq!(shop.ask(&request)?.outcome(), DENIED, "{request}");
        }
    }
    neighbour.send("PUT shop-dev/b", &[], "theirs")?.ok()?;
    let their_page = neighbour.ask("GET ?list-type=2&prefix=shop-dev/&max-keys=1")?.ok()?;
    let their_token =
        their_page.all("NextContinuationToken").concat().replace('=', "%3D").replace('+', "%2B");
    for token in [&*their_token, "shop-dev/", "../shop-dev/", "shop/../shop-dev/", "data/shop-dev/"]
    {
        let answer =
            shop.ask(&format!("GET ?list-type=2&prefix=shop/&continuation-token={token}"))?;
        assert!(
            answer.all("Key").iter().all(|key| key.starts_with("shop/") && !key.contains("dev")),
            "{answer:?}"
        );
    }
    Ok(())
}

fn an_upload_id_serves_only_its_own_key(bed: &Bed, shop: &Client, theirs: &str) -> Result<()> {
    let own = begin_upload(shop, "shop/parts")?;
    let parts = "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>a</ETag></Part></CompleteMultipartUpload>";
    for id in [theirs, &format!("{own}/../{theirs}")] {
        let (upload, part) = (
            format!("shop/parts?uploadId={id}"),
            format!("PUT shop/parts?partNumber=1&uploadId={id}"),
        );
        for answer in [
            shop.send(&part, &[], "spoilt")?,
            shop.send(&part, &[(COPY, "backups/shop/a")], "")?,
            shop.ask(&format!("GET {upload}"))?,
            shop.send(&format!("POST {upload}"), &[], parts)?,
        ] {
            assert!(answer.status >= 400, "{answer:?}");
        }
        // MinIO answers 204 for an upload that it does not find.
        shop.ask(&format!("DELETE {upload}"))?;
    }
    let untouched = bed.store.ask(&format!("GET shop-dev/parts?uploadId={theirs}"))?.ok()?;
    assert_eq!(untouched.all("PartNumber"), [""; 0]);
    Ok(())
}

fn the_bucket_cannot_be_changed(shop: &Client) -> Result<()> {
    let of_bucket = [
        "policy",
        "acl",
        "versioning",
        "object-lock",
        "lifecycle",
        "cors",
        "replication",
        "versions&prefix=shop/",
    ];
    let of_object = ["acl", "retention", "legal-hold", "tagging", "versionId=1"];
    let targets = of_bucket
        .map(|query| format!("?{query}"))
        .into_iter()
        .chain(of_object.map(|query| format!("shop/a?{query}")));
    for target in targets {
        for method in ["GET", "PUT", "DELETE"] {
            assert_eq!(
                shop.ask(&format!("{method} {target}"))?.outcome(),
                DENIED,
                "{method} {target}"
            );
        }
    }
    for request in
        ["GET /", "DELETE /backups", "PUT /other", "POST /backups", "GET /minio/admin/v3/info"]
    {
        assert_eq!(shop.ask(request)?.outcome(), DENIED, "{request}");
    }
    assert_eq!(shop.ask("PUT /backups")?.outcome(), "409 BucketAlreadyOwnedByYou");
    assert_eq!(
        shop.send(
            "POST /backups",
            &[("content-type", "multipart/form-data; boundary=a")],
            "--a--"
        )?
        .outcome(),
        DENIED
    );
    for header in [
        ("x-amz-acl", "public-read"),
        ("x-amz-grant-read", "id=a"),
        ("x-amz-object-lock-legal-hold", "ON"),
        ("x-amz-bypass-governance-retention", "true"),
        ("x-amz-website-redirect-location", "/shop-dev/a"),
        ("x-amz-meta-snowball-auto-extract", "true"),
    ] {
        assert_eq!(shop.send("PUT shop/a", &[header], "new")?.outcome(), DENIED, "{header:?}");
    }
    // The reason reaches a client that is still sending.
    assert_eq!(shop.send("PUT shop-dev/a", &[], &"x".repeat(16 << 20))?.outcome(), DENIED);
    Ok(())
}

fn only_a_tenants_signature_counts(bed: &Bed, shop: &Client) -> Result<()> {
    assert_eq!(http::get(&format!("{}/backups/shop/a", bed.gateway.url))?.status, 403);
    assert_eq!(
        bed.client(S3Key::of_platform()).ask("GET shop/a")?.outcome(),
        "403 InvalidAccessKeyId"
    );
    let guessed = S3Key { secret_key: "guess".to_owned(), ..bed.key_of("bank")? };
    assert_eq!(bed.client(guessed).ask("GET bank/a")?.outcome(), "403 SignatureDoesNotMatch");
    let mut replayed = shop.clone();
    replayed.time -= std::time::Duration::from_hours(1);
    assert_eq!(replayed.ask("GET shop/a")?.outcome(), "403 RequestTimeTooSkewed");
    Ok(())
}

fn a_reader_writes_nothing(bed: &Bed) -> Result<()> {
    let drill =
        bed.client(bed.secrets.add_key("drill", &json!({"readOnly": ["shop/", "shop-dev/a"]}))?);
    wait::for_ok(|| drill.ask("GET ?prefix=shop/")?.ok())?;
    assert_eq!(
        [drill.ask("GET shop/a")?.body, drill.ask("GET shop-dev/a")?.body],
        ["ours", "theirs"]
    );
    for request in [
        "PUT shop/a",
        "DELETE shop/a",
        "POST shop/a?uploads",
        "PUT drill/a",
        "GET shop-dev/b",
        "GET ?prefix=shop-dev/a",
    ] {
        assert_eq!(drill.ask(request)?.outcome(), DENIED, "{request}");
    }
    assert_eq!(drill.send("POST ?delete", &[], &delete_all(&["shop/a"]))?.outcome(), DENIED);
    Ok(())
}
