//! Compression and encryption. An object is a plain zstd stream inside a plain age file, so the
//! stock programs open it.
//!
//! A restore is told the encoding, and never guesses it: a dump command may write zstd itself.

use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::Error;
use crate::keys::{Identity, Recipient};
use crate::variables;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Compression {
    #[default]
    None,
    Zstd,
}

#[derive(Clone, Debug, Default)]
pub struct Encoding {
    pub compression: Compression,
    /// Each of them can open the object. With none, it is not encrypted.
    pub recipients: Vec<Recipient>,
}

#[derive(Clone, Debug, Default)]
pub struct Decoding {
    pub compression: Compression,
    /// One of them must open the object. With none, it is taken to be unencrypted.
    pub identities: Vec<Identity>,
}

/// A writer that may have more to write at its end.
trait Stage: Write + Send {
    fn finish(self: Box<Self>) -> io::Result<()>;
}

impl Stage for zstd::Encoder<'static, Box<dyn Stage>> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        zstd::Encoder::finish(*self)?.finish()
    }
}

impl Stage for age::stream::StreamWriter<Output> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        age::stream::StreamWriter::finish(*self).map(drop)
    }
}

/// The last stage. It is shared because age's writer gives no access to what it writes to.
#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl Output {
    fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stage for Output {
    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

/// Takes a dump in chunks, and returns the encoded bytes that are ready.
pub(crate) struct Encoder {
    first_stage: Box<dyn Stage>,
    output: Output,
}

impl Encoder {
    pub(crate) fn new(encoding: &Encoding) -> Result<Self, Error> {
        let output = Output::default();
        let mut first_stage: Box<dyn Stage> = Box::new(output.clone());
        if !encoding.recipients.is_empty() {
            let recipients = encoding.recipients.iter().map(Recipient::as_age);
            let encryptor = age::Encryptor::with_recipients(recipients)
                .map_err(|cause| Error::Settings(format!("cannot encrypt: {cause}")))?;
            first_stage = Box::new(encryptor.wrap_output(output.clone())?);
        }
        if encoding.compression == Compression::Zstd {
            let mut compressor = zstd::Encoder::new(first_stage, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            compressor.include_checksum(true)?;
            first_stage = Box::new(compressor);
        }
        Ok(Self { first_stage, output })
    }

    pub(crate) fn encode(&mut self, chunk: &[u8]) -> io::Result<Vec<u8>> {
        self.first_stage.write_all(chunk)?;
        Ok(self.output.take())
    }

    pub(crate) fn finish(self) -> io::Result<Vec<u8>> {
        self.first_stage.finish()?;
        Ok(self.output.take())
    }
}

impl Decoding {
    /// With the keys in [`variables::AGE_IDENTITY`], if that is set.
    pub fn from_environment(compression: Compression) -> Result<Self, Error> {
        let text = variables::read(variables::AGE_IDENTITY)?;
        let identities = text.as_deref().map(Identity::parse_all).transpose();
        let invalid = |cause| Error::Settings(format!("{}: {cause}", variables::AGE_IDENTITY));
        Ok(Self { compression, identities: identities.map_err(invalid)?.unwrap_or_default() })
    }

    /// The dump within an object.
    pub(crate) fn reader<'a>(&self, object: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let mut reader: Box<dyn Read + 'a> = Box::new(object);
        if !self.identities.is_empty() {
            let identities = self.identities.iter().map(Identity::as_age);
            let decrypted = age::Decryptor::new(reader).and_then(|file| file.decrypt(identities));
            reader = Box::new(decrypted.map_err(|cause| match cause {
                age::DecryptError::NoMatchingKeys => {
                    io::Error::other("it was encrypted for another key")
                }
                cause => io::Error::other(cause.to_string()),
            })?);
        }
        if self.compression == Compression::Zstd {
            reader = Box::new(zstd::Decoder::new(reader)?);
        }
        Ok(reader)
    }
}
