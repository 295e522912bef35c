//! Reads the dump in a backup's object, and checks the object against its recorded checksum.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use tenantry_net::Digest;
use tenantry_net::s3::{Download, Store, StoreError};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::encoding::Decoding;
use crate::error::Error;
use crate::upload::Source;

const CHUNK_BYTES: usize = 256 << 10;

/// A stored backup, and what is needed to read it.
pub(crate) struct Archive {
    pub store: Store,
    pub key: String,
    /// `sha256:` and 64 hexadecimal digits.
    pub checksum: String,
    pub decoding: Decoding,
}

impl Archive {
    /// Reads the whole dump. Only if this succeeds may a database be given any of it. Reading
    /// it twice saves a disk to keep it on.
    pub(crate) async fn verify(
        &self,
        mut inspect: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<Digest, Error> {
        let mut dump = self.open().await?;
        while let Some(chunk) = dump.chunks.recv().await {
            inspect(&chunk)?;
        }
        dump.finish().await
    }

    pub(crate) async fn open(&self) -> Result<Dump, Error> {
        let download = self.store.get(&self.key).await?;
        let object =
            Object { download, runtime: Handle::current(), chunk: Bytes::new(), error: None };
        let (sender, chunks) = mpsc::channel(4);
        let (decoding, checksum) = (self.decoding.clone(), self.checksum.clone());
        // age and zstd decode through blocking reads.
        let decoder =
            tokio::task::spawn_blocking(move || object.decode(&decoding, &checksum, &sender));
        Ok(Dump { chunks, decoder })
    }
}

/// The decoded content of an object. It ends with an error unless the checksum matches.
pub(crate) struct Dump {
    chunks: mpsc::Receiver<Bytes>,
    decoder: JoinHandle<Result<Digest, Error>>,
}

impl Dump {
    async fn finish(&mut self) -> Result<Digest, Error> {
        (&mut self.decoder).await.map_err(io::Error::from)?
    }
}

impl Source for Dump {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        match self.chunks.recv().await {
            None => self.finish().await.map(|_| None),
            chunk => Ok(chunk),
        }
    }
}

/// A download as a blocking reader.
struct Object {
    download: Download,
    runtime: Handle,
    chunk: Bytes,
    /// Kept here, since the decoders would pass it on as if the data were at fault.
    error: Option<StoreError>,
}

impl Read for Object {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && self.error.is_none() {
            match self.runtime.block_on(self.download.next()) {
                Ok(Some(chunk)) => self.chunk = chunk,
                Ok(None) => return Ok(0),
                Err(error) => self.error = Some(error),
            }
        }
        if self.error.is_some() {
            return Err(io::Error::other("the download failed"));
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

impl Object {
    fn decode(
        mut self,
        decoding: &Decoding,
        checksum: &str,
        chunks: &mpsc::Sender<Bytes>,
    ) -> Result<Digest, Error> {
        let decoded = decoding.reader(&mut self).and_then(|dump| send_all(dump, chunks));
        if chunks.is_closed() {
            return Err(Error::Stopped);
        }
        // Damage in storage also breaks the decoding, and the checksum is the better diagnosis.
        let _ = io::copy(&mut self, &mut io::sink());
        if let Some(error) = self.error {
            return Err(error.into());
        }
        let digest = self.download.digest();
        if !digest.checksum.eq_ignore_ascii_case(checksum) {
            return Err(Error::Corrupt);
        }
        decoded.map(|()| digest).map_err(|cause| Error::Decode(cause.to_string()))
    }
}

fn send_all(mut dump: impl Read, chunks: &mpsc::Sender<Bytes>) -> io::Result<()> {
    loop {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let length = (&mut dump).take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
        if length == 0 || chunks.blocking_send(chunk.into()).is_err() {
            return Ok(());
        }
    }
}

/// The last bytes of a stream, and its length.
pub(crate) struct Tail {
    max_bytes: usize,
    bytes: Vec<u8>,
    pub total: u64,
}

impl Tail {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, bytes: Vec::new(), total: 0 }
    }

    pub(crate) fn push(&mut self, chunk: &[u8]) {
        if self.bytes.len() > 2 * self.max_bytes {
            self.bytes.drain(..self.bytes.len() - self.max_bytes);
        }
        self.bytes.extend_from_slice(chunk);
        self.total += chunk.len() as u64;
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[self.bytes.len().saturating_sub(self.max_bytes)..]
    }
}
