//! Opening a [`Bucket`] from its URL.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientOptions, RetryConfig};
use url::Url;

use super::folder::Folder;
use super::{Bucket, ObjectError};
use crate::net::{Proxy, http_client};
use crate::secret::Secret;
use crate::text::describe;

/// The version of the objects' layout, and the last part of their common prefix.
const LAYOUT: &str = "v1";

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// How to reach a cloud bucket, beyond the provider's usual environment variables.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BucketOptions {
    /// The S3 endpoint for workers' presigned URLs, if it differs from the coordinator's.
    pub public_endpoint: Option<Url>,
    /// Whether credentials may come from the cloud's metadata service or workload identity.
    pub ambient_credentials: bool,
    /// Settings that override the environment variables of the same names, such as `AWS_ENDPOINT`.
    pub settings: Vec<(String, Secret)>,
}

impl BucketOptions {
    /// Parses each setting's name as one of the provider's configuration keys, `K`.
    fn settings<K: std::str::FromStr>(&self) -> Result<Vec<(K, &str)>, ObjectError> {
        let mut settings = Vec::new();
        for (name, value) in &self.settings {
            let key = name.to_ascii_lowercase().parse();
            let key =
                key.map_err(|_| invalid(format!("this store has no setting called {name}")))?;
            settings.push((key, value.expose()));
        }
        Ok(settings)
    }

    /// Fails if there are no keys, unless ambient credentials are allowed. `object_store` would
    /// otherwise ask the cloud's metadata service without being told to.
    fn require_keys(&self, present: bool, variables: &str) -> Result<(), ObjectError> {
        if present || self.ambient_credentials {
            return Ok(());
        }
        Err(invalid(format!(
            "no credentials: set {variables}, or pass --store-ambient-credentials"
        )))
    }
}

fn invalid(detail: impl Into<String>) -> ObjectError {
    ObjectError::Store(detail.into())
}

/// `object_store` retries only briefly, because its callers retry too and must notice an outage soon.
fn retry() -> RetryConfig {
    RetryConfig {
        max_retries: 2,
        retry_timeout: Duration::from_secs(5),
        ..RetryConfig::default()
    }
}

/// Gives `object_store` our own HTTP client, with our TLS settings.
#[derive(Debug)]
struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(NamingProxies(http_client(REQUEST_TIMEOUT))))
    }
}

/// An HTTP client whose errors name the proxy that the request went through.
#[derive(Debug)]
struct NamingProxies(reqwest::Client);

#[async_trait]
impl HttpService for NamingProxies {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let url = request.uri().to_string();
        self.0.call(request).await.map_err(|error| {
            let Some(proxy) = url.parse().ok().as_ref().and_then(Proxy::for_url) else {
                return error;
            };
            let detail = format!("through {proxy}: {}", describe(&error));
            HttpError::new(error.kind(), std::io::Error::other(detail))
        })
    }
}

impl Bucket {
    /// Opens `s3://BUCKET/PREFIX`, `gs://…`, `az://…`, `file:///FOLDER` or a folder's path.
    pub fn open(location: &Secret, options: &BucketOptions) -> Result<Self, ObjectError> {
        let location = location.expose();
        if !location.contains("://") {
            return Self::folder(location.as_ref());
        }
        let url = Url::parse(location).map_err(|error| invalid(format!("bad URL: {error}")))?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(invalid(
                "the URL takes no credentials or query: use the provider's variables",
            ));
        }
        if options.public_endpoint.is_some() && url.scheme() != "s3" {
            return Err(invalid("only an s3:// store can have a public endpoint"));
        }
        let name = url.host_str().unwrap_or_default();
        let prefix = Path::from_url_path(url.path()).map_err(|e| invalid(e.to_string()))?;
        let root = prefix.join(LAYOUT);
        match url.scheme() {
            "s3" => Self::s3(name, root, options),
            "gs" => Self::gcs(name, root, options),
            "az" => Self::azure(name, root, options),
            "file" => match url.to_file_path() {
                Ok(path) => Self::folder(&path),
                Err(()) => Err(invalid("a file URL needs an absolute path: file:///FOLDER")),
            },
            other => Err(invalid(format!(
                "the scheme must be s3, gs, az or file, and not {other}"
            ))),
        }
    }

    /// Opens a local folder, and creates it if it is missing.
    pub fn folder(path: &std::path::Path) -> Result<Self, ObjectError> {
        std::fs::create_dir_all(path)
            .map_err(|error| invalid(format!("cannot create {}: {error}", path.display())))?;
        let unsynced = LocalFileSystem::new_with_prefix(path)?.with_automatic_cleanup(true);
        let store = unsynced.clone().with_fsync(true);
        Ok(Self {
            store: Arc::new(store),
            folder: Some(Folder::new(path, LAYOUT, unsynced)),
            signer: None,
            put_headers: &[],
            root: Path::from(LAYOUT),
        })
    }

    fn s3(name: &str, root: Path, options: &BucketOptions) -> Result<Self, ObjectError> {
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(name)
            .with_retry(retry())
            .with_http_connector(Connector);
        for (key, value) in options.settings()? {
            builder = builder.with_config(key, value);
        }
        let key = builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId);
        options.require_keys(key.is_some(), "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")?;
        let store = Arc::new(builder.clone().build()?);
        // The signature covers the host, so URLs for workers must be signed for the public endpoint.
        let signer = match &options.public_endpoint {
            Some(url) => {
                let public = builder.with_config(AmazonS3ConfigKey::S3Endpoint, url.as_str());
                Arc::new(public.build()?)
            }
            None => store.clone(),
        };
        Ok(Self {
            store,
            folder: None,
            signer: Some(signer),
            put_headers: &[],
            root,
        })
    }

    fn gcs(name: &str, root: Path, options: &BucketOptions) -> Result<Self, ObjectError> {
        let mut builder = GoogleCloudStorageBuilder::from_env()
            .with_bucket_name(name)
            .with_retry(retry())
            .with_http_connector(Connector);
        for (key, value) in options.settings()? {
            builder = builder.with_config(key, value);
        }
        let keys = [
            GoogleConfigKey::ServiceAccount,
            GoogleConfigKey::ServiceAccountKey,
            GoogleConfigKey::ApplicationCredentials,
        ];
        let present = keys.iter().any(|k| builder.get_config_value(k).is_some());
        options.require_keys(present, "GOOGLE_SERVICE_ACCOUNT")?;
        let store = Arc::new(builder.build()?);
        Ok(Self {
            store: store.clone(),
            folder: None,
            signer: Some(store),
            put_headers: &[],
            root,
        })
    }

    fn azure(name: &str, root: Path, options: &BucketOptions) -> Result<Self, ObjectError> {
        let mut builder = MicrosoftAzureBuilder::from_env()
            .with_container_name(name)
            .with_retry(retry())
            .with_http_connector(Connector);
        for (key, value) in options.settings()? {
            builder = builder.with_config(key, value);
        }
        let key = builder.get_config_value(&AzureConfigKey::AccessKey);
        options.require_keys(key.is_some(), "AZURE_STORAGE_ACCOUNT_KEY")?;
        let store = Arc::new(builder.build()?);
        Ok(Self {
            store: store.clone(),
            folder: None,
            signer: Some(store),
            put_headers: &[("x-ms-blob-type", "BlockBlob")],
            root,
        })
    }
}
