//! Finds out whose key signed a request. s3s checks the signature, and those of signed chunks.

use std::sync::{Arc, mpsc};

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{Extensions, HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};
use s3s::auth::{S3Auth, SecretKey};
use s3s::service::{S3Service, S3ServiceBuilder};
use s3s::{Body, S3ErrorCode, S3Request, S3Response, S3Result, TrailingHeaders};
use secrecy::ExposeSecret;

use crate::confine::headers::is_form;
use crate::directory::{Current, Tenant};
use crate::error::{Denial, Error};
use crate::response::element_text;
use crate::sigv4::{CONTENT_SHA256, sha256_hex};

pub(crate) struct Signed {
    pub tenant: Arc<Tenant>,
    /// The content of the signed chunks that [`Verifier::verify`] was given.
    pub body: Body,
    pub trailers: Option<TrailingHeaders>,
}

pub(crate) struct Verifier {
    service: S3Service,
    directory: Current,
}

impl Verifier {
    pub(crate) fn new(directory: Current) -> Self {
        let mut builder = S3ServiceBuilder::new(Hooks(directory.clone()));
        builder.set_auth(Hooks(directory.clone()));
        builder.set_route(Hooks(directory.clone()));
        builder.set_validation(Hooks(directory.clone()));
        Self { service: builder.build(), directory }
    }

    /// `signed_chunks` is the body if it is of that kind, and otherwise empty. It is not read yet.
    pub(crate) async fn verify(
        &self,
        request: &Parts,
        signed_chunks: Body,
    ) -> Result<Signed, Error> {
        refuse_weak_signatures(request)?;
        let mut request = Request::from_parts(request.clone(), signed_chunks);
        // curl before 8 leaves the header out, and signs an empty payload whatever it uploads.
        if request.headers().contains_key(AUTHORIZATION)
            && let Ok(empty) = HeaderValue::try_from(sha256_hex(b""))
        {
            request.headers_mut().entry(CONTENT_SHA256).or_insert(empty);
        }
        let (sender, verified) = mpsc::channel::<S3Request<Body>>();
        request.extensions_mut().insert(sender);
        let response = self.service.call(request).await;

        if let Ok(S3Request { credentials: Some(key), input, trailing_headers, .. }) =
            verified.try_recv()
        {
            let tenant = self.directory.tenant(&key.access_key).ok_or_else(Error::unknown_key)?;
            return Ok(Signed { tenant, body: input, trailers: trailing_headers });
        }
        let response = response.map_err(|_| refused("the request is malformed"))?;
        let xml = response.body().bytes().unwrap_or_default();
        let code = element_text(&xml, "Code").unwrap_or_else(|| "AccessDenied".to_owned());
        Err(match code.as_str() {
            "InvalidAccessKeyId" => Error::unknown_key(),
            "ServiceUnavailable" => {
                Error::unavailable("the backup gateway cannot look keys up now")
            }
            _ => {
                let message = element_text(&xml, "Message");
                let message =
                    message.as_deref().unwrap_or("the request or its signature is not valid");
                let status = Some(response.status()).filter(StatusCode::is_client_error);
                Error::new(status.unwrap_or(StatusCode::BAD_REQUEST), code, message.to_owned())
                    .counted_as(Denial::Signature)
            }
        })
    }
}

/// What s3s would accept, and should not.
fn refuse_weak_signatures(request: &Parts) -> Result<(), Error> {
    // It reads megabytes of a form before it knows who sent it.
    let has_form = request.headers.get_all(CONTENT_TYPE).iter().any(|content_type| {
        is_form(content_type)
            && content_type.as_bytes().to_ascii_lowercase().starts_with(b"multipart/")
    });
    if request.method == Method::POST && has_form {
        return Err(Error::denied(
            Denial::Operation,
            "the backup gateway does not serve form uploads",
        ));
    }
    // It does not check the date of version 2, so such a request could be replayed for ever.
    let mut authorizations = request.headers.get_all(AUTHORIZATION).iter();
    if authorizations.any(|value| !value.as_bytes().starts_with(b"AWS4-HMAC-SHA256 ")) {
        return Err(refused("sign requests with AWS Signature Version 4"));
    }
    // Else whoever is given a URL for one upload could turn it into a copy of another object.
    let query = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    for (_, signed) in query.filter(|(name, _)| name == "X-Amz-SignedHeaders") {
        let names = request.headers.keys().map(http::HeaderName::as_str);
        let mut names = names.filter(|&name| name.starts_with("x-amz-") && name != CONTENT_SHA256);
        if let Some(name) = names.find(|&name| !signed.split(';').any(|signed| signed == name)) {
            return Err(refused(&format!("the URL's signature does not cover the header {name}")));
        }
    }
    Ok(())
}

fn refused(message: &str) -> Error {
    Error::denied(Denial::Signature, message.to_owned())
}

/// Makes s3s check the signature and nothing else: one route takes every request, and hands it
/// back through the channel in its extensions.
struct Hooks(Current);

impl s3s::S3 for Hooks {}

impl s3s::validation::NameValidation for Hooks {
    fn validate_bucket_name(&self, _: &str) -> bool {
        true
    }
}

#[async_trait::async_trait]
impl S3Auth for Hooks {
    async fn get_secret_key(&self, access_key: &str) -> S3Result<SecretKey> {
        match self.0.wait_for_tenant(access_key).await {
            Some(tenant) => Ok(tenant.secret_key.expose_secret().into()),
            None if self.0.is_synced() => Err(S3ErrorCode::InvalidAccessKeyId.into()),
            None => Err(S3ErrorCode::ServiceUnavailable.into()),
        }
    }
}

#[async_trait::async_trait]
impl s3s::route::S3Route for Hooks {
    fn is_match(&self, _: &Method, _: &Uri, _: &HeaderMap, _: &mut Extensions) -> bool {
        true
    }

    async fn call(&self, mut request: S3Request<Body>) -> S3Result<S3Response<Body>> {
        if let Some(sender) = request.extensions.remove::<mpsc::Sender<S3Request<Body>>>() {
            // The receiver is waiting for this very call to return.
            let _ = sender.send(request);
        }
        Ok(S3Response::new(Body::empty()))
    }
}
