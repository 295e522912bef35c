//! The S3 operations that the gateway serves, and the query parameters of each.

use http::Method;

use super::scope::Mode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    HeadBucket,
    GetBucketLocation,
    ListObjects,
    ListObjectsV2,
    ListMultipartUploads,
    DeleteObjects,
    GetObject,
    HeadObject,
    PutObject,
    CopyObject,
    DeleteObject,
    CreateMultipartUpload,
    UploadPart,
    UploadPartCopy,
    ListParts,
    CompleteMultipartUpload,
    AbortMultipartUpload,
}

impl Operation {
    /// The only one that a request could be. It is that one if it has no other parameters.
    pub(super) fn of(
        method: &Method,
        has_key: bool,
        is_copy: bool,
        has: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let is_part = has("uploadId") && has("partNumber");
        Some(match (method.as_str(), has_key, is_copy) {
            ("HEAD", false, false) => Self::HeadBucket,
            ("GET", false, false) if has("location") => Self::GetBucketLocation,
            ("GET", false, false) if has("uploads") => Self::ListMultipartUploads,
            ("GET", false, false) if has("list-type") => Self::ListObjectsV2,
            ("GET", false, false) => Self::ListObjects,
            ("POST", false, false) if has("delete") => Self::DeleteObjects,
            ("GET", true, false) if has("uploadId") => Self::ListParts,
            ("GET", true, false) => Self::GetObject,
            ("HEAD", true, false) => Self::HeadObject,
            ("PUT", true, false) if is_part => Self::UploadPart,
            ("PUT", true, true) if is_part => Self::UploadPartCopy,
            ("PUT", true, false) => Self::PutObject,
            ("PUT", true, true) => Self::CopyObject,
            ("POST", true, false) if has("uploads") => Self::CreateMultipartUpload,
            ("POST", true, false) if has("uploadId") => Self::CompleteMultipartUpload,
            ("DELETE", true, false) if has("uploadId") => Self::AbortMultipartUpload,
            ("DELETE", true, false) => Self::DeleteObject,
            _ => return None,
        })
    }

    /// None takes `versionId`: a bucket's earlier versions are for the administrator alone.
    pub(super) fn parameters(self) -> &'static [&'static str] {
        match self {
            Self::HeadBucket | Self::PutObject | Self::CopyObject | Self::DeleteObject => &[],
            Self::GetBucketLocation => &["location"],
            Self::ListObjects => &["prefix", "delimiter", "encoding-type", "max-keys", "marker"],
            Self::ListObjectsV2 => &[
                "list-type",
                "prefix",
                "delimiter",
                "encoding-type",
                "max-keys",
                "start-after",
                "continuation-token",
            ],
            Self::ListMultipartUploads => &[
                "uploads",
                "prefix",
                "delimiter",
                "encoding-type",
                "max-uploads",
                "key-marker",
                "upload-id-marker",
            ],
            Self::DeleteObjects => &["delete"],
            Self::GetObject | Self::HeadObject => &[
                "partNumber",
                "response-cache-control",
                "response-content-disposition",
                "response-content-encoding",
                "response-content-language",
                "response-content-type",
                "response-expires",
            ],
            Self::CreateMultipartUpload => &["uploads"],
            Self::UploadPart | Self::UploadPartCopy => &["uploadId", "partNumber"],
            Self::ListParts => &["uploadId", "max-parts", "part-number-marker"],
            Self::CompleteMultipartUpload | Self::AbortMultipartUpload => &["uploadId"],
        }
    }

    /// Unfinished uploads are their writer's business, so listing them counts as writing.
    pub(crate) fn mode(self) -> Mode {
        match self {
            Self::HeadBucket
            | Self::GetBucketLocation
            | Self::ListObjects
            | Self::ListObjectsV2
            | Self::GetObject
            | Self::HeadObject => Mode::Read,
            _ => Mode::Write,
        }
    }

    /// Whether a success has an XML body.
    pub(crate) fn answers_with_document(self) -> bool {
        !matches!(
            self,
            Self::HeadBucket
                | Self::GetObject
                | Self::HeadObject
                | Self::PutObject
                | Self::DeleteObject
                | Self::UploadPart
                | Self::AbortMultipartUpload
        )
    }

    /// For a listing by prefix, the parameter that sets the size of a page.
    pub(crate) fn page_size_parameter(self) -> Option<&'static str> {
        match self {
            Self::ListObjects | Self::ListObjectsV2 => Some("max-keys"),
            Self::ListMultipartUploads => Some("max-uploads"),
            _ => None,
        }
    }
}
