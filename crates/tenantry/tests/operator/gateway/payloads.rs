//! Each framing of a body is stored as its content, and one that fails its check is not stored.

use anyhow::Result;
use tenantry_gateway::sigv4::{CONTENT_SHA256, UNSIGNED_CHUNKS, sha256_hex};

use super::Bed;
use super::client::Answer;

const CONTENT: &str = "123456789";
pub(super) const CRC32: (&str, &str) = ("x-amz-checksum-crc32", "y/Q5Jg==");
const MD5: (&str, &str) = ("content-md5", "JfnnlDI7RTiF9RgfG2JNCw==");

pub(super) fn check(bed: &Bed) -> Result<()> {
    let client = bed.tenant("bodies")?;
    let put = |headers: &[_], body: &str| client.send("PUT bodies/a", headers, body);
    let with_trailer = |length: usize, body: &str| {
        let length = length.to_string();
        let framing = [(CONTENT_SHA256, UNSIGNED_CHUNKS), ("content-encoding", "aws-chunked")];
        let headers =
            [framing, [("x-amz-trailer", CRC32.0), ("x-amz-decoded-content-length", &length)]];
        client.send("PUT bodies/a", &headers.concat(), body)
    };
    let in_chunks = |trailer, alter: fn(String) -> String| {
        client.put_chunks("bodies/a", &["1234", "56789"], trailer, alter)
    };
    let is_stored = |answer: Answer, content: &str| -> Result<()> {
        answer.ok()?;
        let stored = client.ask("GET bodies/a")?;
        assert!(stored.body == content && !stored.head.contains("aws-chunked"), "{}", stored.head);
        bed.store.send("PUT bodies/a", &[], "earlier")?.ok().map(drop)
    };
    let hash = sha256_hex(CONTENT.as_bytes());
    let framed = format!("4\r\n1234\r\n5\r\n56789\r\n0\r\n{}:{}\r\n\r\n", CRC32.0, CRC32.1);
    let big = "0123456789abcdef".repeat(200_000);

    is_stored(put(&[MD5], CONTENT)?, CONTENT)?;
    is_stored(put(&[(CONTENT_SHA256, &*hash), CRC32], CONTENT)?, CONTENT)?;
    is_stored(put(&[(CONTENT_SHA256, "omitted")], CONTENT)?, CONTENT)?;
    is_stored(put(&[], "")?, "")?;
    is_stored(with_trailer(9, &framed)?, CONTENT)?;
    is_stored(with_trailer(0, &format!("0\r\n{}:AAAAAA==\r\n\r\n", CRC32.0))?, "")?;
    is_stored(in_chunks(None, |body| body)?, CONTENT)?;
    is_stored(in_chunks(Some(CRC32), |body| body)?, CONTENT)?;
    is_stored(client.put_chunks("bodies/a", &[&big[..64_000]; 50], None, |body| body)?, &big)?;

    let one_big_chunk = format!("{:x}\r\n{big}\r\n0\r\n{}:{}\r\n\r\n", big.len(), CRC32.0, CRC32.1);
    for (answer, outcome) in [
        (put(&[(CONTENT_SHA256, &*hash)], &big)?, "400 XAmzContentSHA256Mismatch"),
        (put(&[(CONTENT_SHA256, &*hash)], "")?, "400 XAmzContentSHA256Mismatch"),
        (put(&[MD5], "altered")?, "400 BadDigest"),
        (put(&[("content-encoding", "aws-chunked")], &framed)?, "400 InvalidRequest"),
        (with_trailer(big.len(), &one_big_chunk)?, "400 BadDigest"),
        (with_trailer(9, "9\r\n123456789\r\n0\r\n\r\n")?, "400 BadDigest"),
        (with_trailer(4, &framed)?, "400 IncompleteBody"),
        (with_trailer(10, &framed)?, "400 IncompleteBody"),
        (in_chunks(None, |body| body.replace("\n56789", "\nother"))?, "403 SignatureDoesNotMatch"),
        (
            in_chunks(None, |body| body.split_inclusive('\n').take(2).collect())?,
            "400 IncompleteBody",
        ),
        (in_chunks(Some((CRC32.0, "AAAAAA==")), |body| body)?, "400 BadDigest"),
        (client.put_chunks("bodies/a", &[&big], None, |body| body)?, "400 InvalidChunkSizeError"),
        (
            client.send(
                "POST ?delete",
                &[MD5],
                "<Delete><Object><Key>bodies/a</Key></Object></Delete>",
            )?,
            "400 BadDigest",
        ),
    ] {
        assert_eq!(answer.outcome(), outcome, "{answer:?}");
    }
    assert_eq!(bed.stored("bodies/a")?.as_deref(), Some("earlier"));
    Ok(())
}
