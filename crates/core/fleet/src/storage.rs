//! A folder or a bucket, behind four requests that each come to an end.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig, StaticCredentialProvider};
use tokio::runtime::{self, Runtime};

use crate::address::{Address, Bucket};
use crate::bundle::MAX_BYTES;
use crate::error::Trouble;
use crate::transport::Transport;
use crate::{Error, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// A shelf is full at a few hundred, plus one for each worker that writes at that moment.
const MAX_LISTED: usize = 50_000;
const MAX_MESSAGE: usize = 200;

/// Paths are relative to the storage's URL, and listings give the last part of each.
pub(crate) trait Objects: Send + Sync {
    fn folders(&self, folder: &str) -> Result<Vec<String>, Trouble>;
    fn list(&self, folder: &str) -> Result<Vec<String>, Trouble>;
    fn get(&self, path: &str) -> Result<Vec<u8>, Trouble>;
    fn put(&self, path: &str, bytes: &[u8]) -> Result<(), Trouble>;
}

#[derive(Clone)]
pub struct Storage {
    /// Its URL, which holds no secret.
    pub name: String,
    /// Tells it from a bucket of the same name on another server.
    pub(crate) identity: String,
    pub(crate) objects: Arc<dyn Objects>,
}

impl Storage {
    /// Checks the URL, and takes the credentials from the environment. It makes no request.
    pub fn open(url: &str) -> Result<Self> {
        let address = Address::parse(url, &|name| std::env::var(name).ok())?;
        Self::at(address, REQUEST_TIMEOUT)
    }

    pub(crate) fn at(address: Address, timeout: Duration) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::failed(format!("cannot sync: {error}")))?;
        let (mut identity, mut secrets) = (address.name.clone(), Vec::new());
        let received = Arc::<AtomicUsize>::default();
        let store: Box<dyn ObjectStore> = match address.bucket {
            None => Box::new(LocalFileSystem::new().with_fsync(true)),
            Some(bucket) => {
                identity.extend(bucket.endpoint.iter().flat_map(|url| [" ", url.as_str()]));
                let client = s3_client(&bucket, received.clone())?;
                secrets.extend(bucket.token);
                secrets.extend([bucket.secret, bucket.key_id]);
                Box::new(client)
            }
        };
        let remote = Remote {
            store,
            prefix: address.prefix,
            secrets,
            received,
            timeout,
            runtime: Some(runtime),
        };
        Ok(Self {
            name: address.name,
            identity,
            objects: Arc::new(remote),
        })
    }
}

fn s3_client(bucket: &Bucket, received: Arc<AtomicUsize>) -> Result<AmazonS3> {
    let credential = AwsCredential {
        key_id: bucket.key_id.clone(),
        secret_key: bucket.secret.clone(),
        token: bucket.token.clone(),
    };
    let uses_tls = (bucket.endpoint.as_ref()).is_none_or(|url| url.scheme() == "https");
    // Without a provider of credentials, the client would ask the cloud's metadata address.
    let mut builder = AmazonS3Builder::new()
        .with_credentials(Arc::new(StaticCredentialProvider::new(credential)))
        .with_http_connector(Transport::new(uses_tls, received)?)
        .with_bucket_name(&bucket.name)
        .with_region(&bucket.region)
        .with_retry(RetryConfig {
            max_retries: 1,
            ..RetryConfig::default()
        });
    if let Some(url) = &bucket.endpoint {
        builder = builder.with_endpoint(url.as_str());
    }
    (builder.build()).map_err(|error| Error::bad_input(format!("cannot use the bucket: {error}")))
}

struct Remote {
    store: Box<dyn ObjectStore>,
    prefix: Path,
    secrets: Vec<String>,
    /// What the transport has read for the request under way.
    received: Arc<AtomicUsize>,
    timeout: Duration,
    /// `None` only while this is dropped.
    runtime: Option<Runtime>,
}

impl Remote {
    fn path(&self, relative: &str) -> Path {
        relative.split('/').fold(self.prefix.clone(), Path::join)
    }

    fn wait<T>(&self, work: impl Future<Output = object_store::Result<T>>) -> Result<T, Trouble> {
        self.received.store(0, Ordering::Relaxed);
        let timed = async { tokio::time::timeout(self.timeout, work).await };
        match self.runtime.as_ref().map(|runtime| runtime.block_on(timed)) {
            Some(Ok(Ok(done))) => Ok(done),
            Some(Ok(Err(object_store::Error::NotFound { .. }))) => Err(Trouble::Missing),
            Some(Ok(Err(error))) => Err(Trouble::Unavailable(self.describe(&error))),
            _ => Err(Trouble::Unavailable(format!(
                "no answer within {:?}",
                self.timeout
            ))),
        }
    }

    /// The root cause. The server may have had a say in it.
    fn describe(&self, error: &(dyn std::error::Error + 'static)) -> String {
        let root = std::iter::successors(Some(error), |it| it.source()).last();
        let text = root.unwrap_or(error).to_string();
        let text = (self.secrets.iter()).fold(text, |text, it| text.replace(it, "[hidden]"));
        let shown = text.trim_end_matches([':', ' ']).chars();
        shown
            .filter(|c| !c.is_control())
            .take(MAX_MESSAGE)
            .collect()
    }
}

fn last_parts(paths: impl IntoIterator<Item = Path>) -> Vec<String> {
    let paths = paths.into_iter().take(MAX_LISTED);
    (paths.filter_map(|path| path.filename().map(str::to_owned))).collect()
}

impl Objects for Remote {
    fn folders(&self, folder: &str) -> Result<Vec<String>, Trouble> {
        let listed = self.wait(self.store.list_with_delimiter(Some(&self.path(folder))))?;
        Ok(last_parts(listed.common_prefixes))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Trouble> {
        // Begun outside the runtime, a folder's listing would block past the timeout.
        let paths: Vec<Path> = self.wait(async {
            let listed = self.store.list(Some(&self.path(folder))).take(MAX_LISTED);
            listed.map_ok(|it| it.location).try_collect().await
        })?;
        Ok(last_parts(paths))
    }

    fn get(&self, path: &str) -> Result<Vec<u8>, Trouble> {
        let bytes = self.wait(async {
            let object = self.store.get(&self.path(path)).await?;
            match object.meta.size <= MAX_BYTES as u64 {
                true => object.bytes().await.map(Some),
                false => Ok(None),
            }
        })?;
        let too_large = || Trouble::Damaged(format!("it is larger than {} MiB", MAX_BYTES >> 20));
        bytes.map(Vec::from).ok_or_else(too_large)
    }

    fn put(&self, path: &str, bytes: &[u8]) -> Result<(), Trouble> {
        let put = self.wait(self.store.put(&self.path(path), bytes.to_vec().into()));
        put.map(drop)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        // A plain drop would wait for a read from a network folder that hangs.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
