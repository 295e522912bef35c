//! A body in signed chunks, which s3s decodes and checks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http_body::Frame;
use http_body_util::StreamBody;
use s3s::Body;

use crate::error::{Denial, Error};

/// s3s holds a chunk until it has checked its signature. Clients send 64 or 128 KiB in each.
const MAX_HELD_BYTES: usize = (1 << 20) + (256 << 10);

/// Counts what s3s has read since it last gave something back.
#[derive(Clone, Default)]
pub(crate) struct SignedChunks(Arc<AtomicUsize>);

impl SignedChunks {
    /// The body to give to s3s.
    pub(crate) fn input(&self, framed: BoxStream<'static, Result<Bytes, Error>>) -> Body {
        let held = self.0.clone();
        Body::http_body_unsync(StreamBody::new(framed.map(move |bytes| {
            let bytes = bytes?;
            if held.fetch_add(bytes.len(), Ordering::Relaxed) + bytes.len() > MAX_HELD_BYTES {
                return Err(too_large());
            }
            Ok(Frame::data(bytes))
        })))
    }

    /// The content, from the body that s3s has made of the input.
    pub(crate) fn content(self, decoded: Body) -> BoxStream<'static, Result<Bytes, Error>> {
        let held = self.0.clone();
        let content = decoded.inspect_ok(move |_| held.store(0, Ordering::Relaxed));
        // s3s does not export the type of its error.
        let explained = content.map_err(move |error| {
            if self.0.load(Ordering::Relaxed) > MAX_HELD_BYTES {
                too_large()
            } else if error.to_string().contains("SignatureMismatch") {
                let message = "the signature of a chunk does not match";
                Error::new(http::StatusCode::FORBIDDEN, "SignatureDoesNotMatch", message)
                    .counted_as(Denial::Payload)
            } else {
                Error::bad_payload("IncompleteBody", "the signed chunks are malformed or cut short")
            }
        });
        explained.boxed()
    }
}

fn too_large() -> Error {
    Error::bad_payload("InvalidChunkSizeError", "send at most 1 MiB in each signed chunk")
}
