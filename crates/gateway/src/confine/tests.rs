use http::Request;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::keys::Access;

fn shop() -> Scope {
    let read_only = ["old/pg/".to_owned(), "old/dump.sql".to_owned()].into();
    Scope::new("shop", &Access { read_only, ..Access::owner() }, Some("b"))
}

/// `line` is `METHOD TARGET`, and then any headers as `name:value`.
fn try_admit(line: &str) -> Result<Admitted, Error> {
    let mut words = line.split(' ');
    let request = Request::builder().method(words.next().unwrap()).uri(words.next().unwrap());
    let headers = words.filter_map(|header| header.split_once(':'));
    let request = headers.fold(request, |request, (name, value)| request.header(name, value));
    admit(&shop(), &request.body(()).unwrap().into_parts().0)
}

#[test]
fn what_uploaders_send_is_admitted() {
    for (line, operation) in [
        ("HEAD /b", Operation::HeadBucket),
        ("GET /b/?location=", Operation::GetBucketLocation),
        ("GET /b/?prefix=data/shop/&marker=&delimiter=/", Operation::ListObjects),
        (
            "GET /b?list-type=2&prefix=shop%2Fpg&delimiter=&encoding-type=url",
            Operation::ListObjectsV2,
        ),
        ("GET /b?list-type=2&prefix=old/pg/&fetch-owner=true", Operation::ListObjectsV2),
        (
            "PUT /b/shop/backup.2026-01-01T00:00:00Z.sql?x-id=PutObject x-amz-acl:private",
            Operation::PutObject,
        ),
        ("PUT /b/backups/shop/a x-amz-copy-source:b%2Fold%2Fdump.sql", Operation::CopyObject),
        ("GET /shop/a host:b.gateway.example:8443", Operation::GetObject),
        ("GET /b/shop/a host:b.example", Operation::GetObject),
        ("GET /?prefix=shop/ host:b.gateway.example", Operation::ListObjects),
        ("PUT /b/shop/a?uploadId=2~a-b_c.d&partNumber=1", Operation::UploadPart),
    ] {
        assert_eq!(try_admit(line).map(|admitted| admitted.operation), Ok(operation), "{line}");
    }
}

#[test]
fn each_refusal_has_its_reason() {
    for (line, denial) in [
        ("GET /b/old/dump.sql.2", Denial::OutsidePrefix),
        ("GET /b?prefix=old/dump.sql", Denial::OutsidePrefix),
        ("GET /bank/a host:b.gateway.example", Denial::OutsidePrefix),
        ("DELETE /b/old/pg/a", Denial::ReadOnly),
        ("PUT /b/old/dump.sql", Denial::ReadOnly),
        ("GET /b?uploads&prefix=old/pg/", Denial::ReadOnly),
        ("GET /b/shop/%ff", Denial::AmbiguousName),
        ("GET /b?prefix=shop/&prefix=bank/", Denial::AmbiguousName),
        ("GET /b/shop/a x-amz-copy-source:b/shop/b", Denial::Operation),
        ("PUT /b/shop/a?uploadId=1", Denial::Operation),
        ("GET /b?prefix=shop/&delimiter=o", Denial::Operation),
    ] {
        assert_eq!(try_admit(line).unwrap_err().denial, Some(denial), "{line}");
    }
}

#[test]
fn only_known_headers_go_on() {
    let line = "PUT /b/shop/a x-amz-meta-a:1 content-encoding:gzip,aws-chunked x-minio-force-delete:true \
                cookie:a content-type:multipart/form-data x-amz-security-token:a x-amz-acl:private";
    let headers = try_admit(line).unwrap().headers;
    assert_eq!((headers.len(), &headers["content-encoding"]), (2, &"gzip".try_into().unwrap()));
    assert_eq!(headers["x-amz-meta-a"], "1");
}

/// Names that are near the tenant's own, in the ways that a store could be misled.
fn name() -> impl Strategy<Value = String> {
    let starts = &[
        "shop/",
        "shop/",
        "shop/",
        "data/shop/",
        "backups/shop/",
        "old/pg/",
        "shop",
        "data/",
        "old/",
        "",
        "/",
    ][..];
    let pieces = &[
        "a",
        "a",
        "a/",
        "a/",
        "bank/",
        "-dev/",
        "shop/",
        "/",
        ".",
        "..",
        "../",
        "./",
        "%2e",
        "%2E%2E/",
        "%2f",
        "%2F",
        "%252e%252e/",
        "%252f",
        "%5c",
        "..%5c",
        "%20",
        "..%20/",
        "%00",
        "%0a",
        "+",
        "%",
        ";",
        "%3f",
        "%23",
        "%c3%a9",
        ".tenantry/",
    ][..];
    (select(starts), prop::collection::vec(select(pieces), 0..5))
        .prop_map(|(start, pieces)| start.to_owned() + &pieces.concat())
}

fn request() -> impl Strategy<Value = String> {
    let methods = &["GET", "HEAD", "PUT", "POST", "DELETE"][..];
    let buckets = &["b", "b", "b", "b", "other", "b/.."][..];
    let flags = &[
        "uploads",
        "uploadId=1",
        "uploadId=1&partNumber=1",
        "list-type=2",
        "delete",
        "acl",
        "policy",
        "versionId=1",
        "versions",
    ][..];
    let named = (
        select(&["prefix", "prefix", "marker", "start-after", "key-marker", "uploadId"][..]),
        name(),
    );
    let parameter = prop_oneof![
        select(flags).prop_map(str::to_owned),
        named.prop_map(|(parameter, name)| format!("{parameter}={name}"))
    ];
    let copy = prop::option::weighted(0.2, (select(buckets), name()));
    (
        select(methods),
        select(buckets),
        prop::option::of(name()),
        prop::collection::vec(parameter, 0..3),
        copy,
    )
        .prop_map(|(method, bucket, key, query, copy)| {
            let copy = copy.map(|(bucket, key)| format!(" {COPY_SOURCE}:{bucket}/{key}"));
            let (key, copy) = (key.unwrap_or_default(), copy.unwrap_or_default());
            format!("{method} /{bucket}/{key}?{}{copy}", query.join("&"))
        })
}

/// Where the most careless store would look: it decodes as often as it can, reads a backslash as a
/// slash, trims, and resolves dots. `None` above the bucket.
fn resolve(name: &str) -> Option<String> {
    let decoded = (0..4).fold(name.to_owned(), |name, _| {
        percent_decode_str(&name).decode_utf8_lossy().into_owned()
    });
    let mut path = Vec::new();
    let mut segments = decoded.split(['/', '\\']).map(str::trim).peekable();
    while let Some(segment) = segments.next() {
        match segment {
            ".." => drop(path.pop()?),
            "" | "." if segments.peek().is_some() => {}
            segment => path.push(segment),
        }
    }
    Some(path.join("/"))
}

fn stays_in(name: &str, may_write: bool) -> bool {
    let folders = ["shop/", "data/shop/", "backups/shop/", "old/pg/"];
    let folders = &folders[..if may_write { 3 } else { 4 }];
    let is_inside = |name: &str| folders.iter().any(|folder| name.starts_with(folder));
    is_inside(name) && resolve(name).is_some_and(|resolved| is_inside(&resolved))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, ..tenantry_testbed::seeded() })]

    #[test]
    fn whatever_is_admitted_names_only_the_tenants_keys(line in request()) {
        let Ok(Admitted { method, bucket, key, query, headers, .. }) = try_admit(&line) else { return Ok(()) };
        prop_assert_eq!(bucket, "b");
        prop_assert!(!["acl", "policy", "versionId", "versions"].iter().any(|name| query.contains_key(*name)));
        match (method.as_str(), key) {
            (method, Some(key)) => prop_assert!(stays_in(&key, !matches!(method, "GET" | "HEAD"))),
            ("GET", None) => prop_assert!(stays_in(&query["prefix"], false)),
            ("POST", None) => prop_assert_eq!(query.keys().collect::<Vec<_>>(), ["delete"]),
            (method, None) => prop_assert_eq!(method, "HEAD"),
        }
        for marker in ["marker", "start-after", "key-marker"].iter().filter_map(|name| query.get(*name)) {
            prop_assert!(marker.is_empty() || stays_in(marker, false));
        }
        prop_assert!(query.get("uploadId").is_none_or(|id| !id.contains(['/', '\\', '%'])));
        if let Some(source) = headers.get(COPY_SOURCE) {
            let source = decode(source.to_str().unwrap()).unwrap();
            prop_assert!(source.strip_prefix("/b/").is_some_and(|key| stays_in(key, false)));
        }
    }
}

proptest! {
    #![proptest_config(tenantry_testbed::seeded())]

    #[test]
    fn any_plain_key_of_the_tenants_own_goes_on_unchanged(rest in "([a-z:=,+&<?#é][a-z .]{0,5}/){0,3}[a-z0-9]{1,9}") {
        let key = format!("shop/{rest}");
        let admitted = try_admit(&format!("PUT /b/{}", encode_path(&key))).unwrap();
        prop_assert_eq!(admitted.key, Some(key.clone()));
        let xml = format!("<Delete><Object><Key>{}</Key></Object></Delete>", quick_xml::escape::escape(&key));
        let written = admit_deletes(&shop(), xml.as_bytes()).unwrap();
        prop_assert_eq!(crate::response::element_text(&written, "Key"), Some(key));
    }

    #[test]
    fn a_batch_delete_is_admitted_only_if_every_key_is_the_tenants(keys in prop::collection::vec(name(), 1..3)) {
        let objects: Vec<_> = keys.iter().map(|key| format!("<Object><Key>{key}</Key></Object>")).collect();
        let admitted = admit_deletes(&shop(), format!("<Delete>{}</Delete>", objects.concat()).as_bytes());
        prop_assert!(admitted.is_err() || keys.iter().all(|key| stays_in(key, true)));
    }
}
