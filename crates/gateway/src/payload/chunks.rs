//! S3's `aws-chunked` framing, without signatures.
//!
//! s3s reads it too, but holds each chunk whole, and the Go SDK can send a whole part as one.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use http::{HeaderMap, HeaderName};

use crate::error::Error;

const MAX_LINE_BYTES: usize = 256;
const MAX_TRAILERS: usize = 8;
/// Of the chunks that go to the store. S3 wants at least 8 KiB in all but the last.
const CHUNK_BYTES: usize = 128 << 10;

pub(super) struct Decoder {
    input: BoxStream<'static, Result<Bytes, Error>>,
    unread: Bytes,
    /// `None` before the first chunk.
    left_in_chunk: Option<usize>,
    pub trailers: HeaderMap,
}

impl Decoder {
    pub(super) fn new(input: BoxStream<'static, Result<Bytes, Error>>) -> Self {
        Self { input, unread: Bytes::new(), left_in_chunk: None, trailers: HeaderMap::new() }
    }

    /// After `None`, the trailers have been read.
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let left = match self.left_in_chunk {
            None => self.chunk_size().await?,
            Some(0) => {
                if !self.line().await?.is_empty() {
                    return Err(malformed());
                }
                self.chunk_size().await?
            }
            Some(left) => left,
        };
        if left == 0 {
            return self.read_trailers().await.map(|()| None);
        }
        if !self.fill().await? {
            return Err(malformed());
        }
        let bytes = self.unread.split_to(left.min(self.unread.len()));
        self.left_in_chunk = Some(left - bytes.len());
        Ok(Some(bytes))
    }

    async fn chunk_size(&mut self) -> Result<usize, Error> {
        let line = self.line().await?;
        usize::from_str_radix(line.split(';').next().unwrap_or_default(), 16)
            .map_err(|_| malformed())
    }

    /// Clients differ in their blank lines here.
    async fn read_trailers(&mut self) -> Result<(), Error> {
        for _ in 0..MAX_TRAILERS {
            if !self.fill().await? {
                return Ok(());
            }
            if let Some((name, value)) = self.line().await?.split_once(':') {
                let name = HeaderName::try_from(name).map_err(|_| malformed())?;
                self.trailers.insert(name, value.trim().try_into().map_err(|_| malformed())?);
            }
        }
        Err(malformed())
    }

    async fn line(&mut self) -> Result<String, Error> {
        let mut line = String::new();
        while line.len() < MAX_LINE_BYTES && self.fill().await? {
            match self.unread.get_u8() {
                b'\n' => return Ok(line.trim_end_matches('\r').to_owned()),
                byte => line.push(byte.into()),
            }
        }
        Err(malformed())
    }

    /// Whether there is more to read.
    async fn fill(&mut self) -> Result<bool, Error> {
        while self.unread.is_empty() {
            let Some(bytes) = self.input.try_next().await? else { return Ok(false) };
            self.unread = bytes;
        }
        Ok(true)
    }
}

fn malformed() -> Error {
    Error::bad_payload("IncompleteBody", "the aws-chunked body is malformed or cut short")
}

/// Frames content whose length is known in chunks of one size, and copies none of it.
pub(super) struct Encoder {
    left: u64,
    left_in_chunk: usize,
}

impl Encoder {
    pub(super) fn new(length: u64) -> Self {
        Self { left: length, left_in_chunk: 0 }
    }

    /// The length of the framed content, with a trailer like this one.
    pub(super) fn framed_length(length: u64, trailer: &str) -> u64 {
        let overhead =
            |size: u64| if size == 0 { 0 } else { format!("{size:x}\r\n\r\n").len() as u64 };
        let size = CHUNK_BYTES as u64;
        length
            + length / size * overhead(size)
            + overhead(length % size)
            + Self::end(trailer).len() as u64
    }

    /// The bytes must not go past the length.
    pub(super) fn frame(&mut self, mut bytes: Bytes) -> VecDeque<Bytes> {
        let mut pieces = VecDeque::new();
        while !bytes.is_empty() {
            if self.left_in_chunk == 0 {
                self.left_in_chunk =
                    usize::try_from(self.left).map_or(CHUNK_BYTES, |left| left.min(CHUNK_BYTES));
                self.left -= self.left_in_chunk as u64;
                pieces.push_back(format!("{:x}\r\n", self.left_in_chunk).into());
            }
            let piece = bytes.split_to(self.left_in_chunk.min(bytes.len()));
            self.left_in_chunk -= piece.len();
            pieces.push_back(piece);
            pieces.extend((self.left_in_chunk == 0).then_some(Bytes::from_static(b"\r\n")));
        }
        pieces
    }

    /// `trailer` is `name:value`.
    pub(super) fn end(trailer: &str) -> Bytes {
        format!("0\r\n{trailer}\r\n\r\n").into()
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};
    use proptest::prelude::*;

    use super::*;

    fn decode(framed: &[u8], read_size: usize) -> Result<(Vec<u8>, HeaderMap), Error> {
        let reads: Vec<_> = framed.chunks(read_size).map(|read| Ok(read.to_vec().into())).collect();
        let mut decoder = Decoder::new(futures::stream::iter(reads).boxed());
        let mut content = Vec::new();
        while let Some(bytes) = decoder.next().now_or_never().unwrap()? {
            content.extend_from_slice(&bytes);
        }
        Ok((content, decoder.trailers))
    }

    #[test]
    fn framing_that_is_broken_is_refused() {
        assert_eq!(decode(b"2\r\nab\r\n0\r\nx:1\n\r\n\r\n", 1).unwrap().0, b"ab");
        for framed in ["", "2\r\na", "2\r\nab\r\n", "2\r\nabc\r\n0\r\n", "g\r\n", &"0".repeat(300)]
        {
            assert_eq!(decode(framed.as_bytes(), 3), Err(malformed()), "{framed:?}");
        }
    }

    proptest! {
        #![proptest_config(tenantry_testbed::seeded())]

        #[test]
        fn content_comes_back_however_it_is_split(
            chunks in 0..3_usize, rest in prop_oneof![0..3_usize, 0..CHUNK_BYTES], read_size in 500..200_000_usize,
        ) {
            let content = b"0\r\n".repeat(CHUNK_BYTES)[..chunks * CHUNK_BYTES + rest].to_vec();
            let mut encoder = Encoder::new(content.len() as u64);
            let pieces = content.chunks(read_size).flat_map(|read| encoder.frame(read.to_vec().into()));
            let framed = pieces.chain([Encoder::end("x:1")]).collect::<Vec<_>>().concat();
            prop_assert_eq!(framed.len() as u64, Encoder::framed_length(content.len() as u64, "x:0"));
            let (decoded, trailers) = decode(&framed, read_size).unwrap();
            prop_assert!(decoded == content && trailers["x"] == "1");
        }
    }
}
