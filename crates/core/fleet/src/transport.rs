//! The HTTP client under S3. The server is untrusted, so this one follows no redirect, bounds every
//! answer, and keeps only the code of an error, whose text may quote the request's credentials.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{Client, connect};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpService};
use object_store::client::{HttpRequest, HttpRequestBody, HttpResponse};
use rustls::{ClientConfig, RootCertStore};

use crate::bundle::MAX_BYTES;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection serves one sync. Nothing watches it until the next, so it could be dead by then.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_CODE: usize = 64;

#[derive(Clone, Debug)]
pub struct Transport {
    client: Client<HttpsConnector<connect::HttpConnector>, HttpRequestBody>,
    /// Since the caller last set it to zero. A listing's pages count together, as they could go on
    /// for ever.
    received: Arc<AtomicUsize>,
}

impl Transport {
    pub fn new(uses_tls: bool, received: Arc<AtomicUsize>) -> Result<Self> {
        let builder = HttpsConnectorBuilder::new();
        // It lacks post-quantum key exchange, but the other provider is a long C build.
        #[expect(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = match uses_tls {
            true => builder
                .with_provider_and_native_roots(provider)
                .map_err(|error| {
                    Error::bad_input(format!("cannot check the storage's certificate: {error}"))
                        .help("install ca-certificates, or set SSL_CERT_FILE")
                })?,
            false => builder.with_tls_config(
                ClientConfig::builder_with_provider(provider)
                    .with_safe_default_protocol_versions()
                    .map_err(|error| Error::failed(format!("cannot set up TLS: {error}")))?
                    .with_root_certificates(RootCertStore::empty())
                    .with_no_client_auth(),
            ),
        };
        let mut tcp = connect::HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let connector = builder.https_or_http().enable_http1().wrap_connector(tcp);
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(connector);
        Ok(Self { client, received })
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // Every request of ours may be repeated, which this kind of error asks for.
        let response = (self.client.request(request).await)
            .map_err(|error| HttpError::new(HttpErrorKind::Request, error))?;
        let (head, body) = response.into_parts();
        let length = head.headers.get(hyper::header::CONTENT_LENGTH);
        let length = length.and_then(|it| it.to_str().ok()?.parse::<u64>().ok());
        // The caller refuses such an object by its length, and a listing as empty text.
        if length.is_some_and(|length| length > MAX_BYTES as u64) {
            return Ok(HttpResponse::from_parts(head, String::new().into()));
        }
        let left = MAX_BYTES.saturating_sub(self.received.load(Ordering::Relaxed));
        let body = (Limited::new(body, left).collect().await)
            .map_err(|error| HttpError::new_boxed(HttpErrorKind::Interrupted, error))?
            .to_bytes();
        self.received.fetch_add(body.len(), Ordering::Relaxed);
        let body = match head.status.is_success() {
            true => body.into(),
            false => error_code(&body).into(),
        };
        Ok(HttpResponse::from_parts(head, body))
    }
}

/// Such as `NoSuchBucket`, or nothing.
fn error_code(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    let code = (text.split_once("<Code>")).and_then(|(_, rest)| Some(rest.split_once('<')?.0));
    let is_word = |it: &&str| it.len() <= MAX_CODE && it.chars().all(char::is_alphanumeric);
    code.filter(is_word).unwrap_or_default().to_owned()
}
