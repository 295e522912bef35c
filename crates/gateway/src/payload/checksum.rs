//! The digests that a request can promise for its body.

use base64::prelude::{BASE64_STANDARD, Engine};
use s3s::crypto::{Checksum, Crc32, Crc32c, Crc64Nvme, Md5, Sha1, Sha256};

pub(super) trait Hasher: Send {
    fn update(&mut self, bytes: &[u8]);
    fn finish(self: Box<Self>) -> Vec<u8>;
}

impl<C: Checksum + Send> Hasher for C {
    fn update(&mut self, bytes: &[u8]) {
        Checksum::update(self, bytes);
    }

    fn finish(self: Box<Self>) -> Vec<u8> {
        self.finalize().as_ref().to_vec()
    }
}

/// Each goes by the name of the header or trailer that holds its value.
#[derive(Clone, Copy, Debug, strum::EnumIter, strum::EnumString, strum::IntoStaticStr)]
#[strum(ascii_case_insensitive)]
pub(super) enum Algorithm {
    #[strum(serialize = "content-md5")]
    Md5,
    #[strum(serialize = "x-amz-checksum-crc32")]
    Crc32,
    #[strum(serialize = "x-amz-checksum-crc32c")]
    Crc32c,
    #[strum(serialize = "x-amz-checksum-crc64nvme")]
    Crc64Nvme,
    #[strum(serialize = "x-amz-checksum-sha1")]
    Sha1,
    #[strum(serialize = "x-amz-checksum-sha256")]
    Sha256,
}

impl Algorithm {
    pub(super) fn header(self) -> &'static str {
        self.into()
    }

    pub(super) fn hasher(self) -> Box<dyn Hasher> {
        match self {
            Self::Md5 => Box::new(Md5::new()),
            Self::Crc32 => Box::new(Crc32::new()),
            Self::Crc32c => Box::new(Crc32c::new()),
            Self::Crc64Nvme => Box::new(Crc64Nvme::new()),
            Self::Sha1 => Box::new(Sha1::new()),
            Self::Sha256 => Box::new(Sha256::new()),
        }
    }

    /// As its header has it.
    pub(super) fn of(self, bytes: &[u8]) -> String {
        let mut hasher = self.hasher();
        hasher.update(bytes);
        BASE64_STANDARD.encode(hasher.finish())
    }
}
