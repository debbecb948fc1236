//! A storage's URL, and the variables that go with it. No error here repeats a value, since a
//! secret may have been put in the wrong place.

use object_store::path::Path;
use url::Url;

use crate::{Error, Result};

const FORMS: &str = "write file:///FOLDER or s3://BUCKET/PREFIX";
const KEYS: &str = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; \
                    trapline looks for credentials nowhere else";

pub struct Address {
    /// Safe to show.
    pub name: String,
    pub prefix: Path,
    /// `None` for a folder.
    pub bucket: Option<Bucket>,
}

/// It has no `Debug`, so that it cannot be logged by mistake.
pub struct Bucket {
    pub name: String,
    pub endpoint: Option<Url>,
    pub region: String,
    pub key_id: String,
    pub secret: String,
    pub token: Option<String>,
}

fn refusal(cause: &str, help: &str) -> Error {
    Error::bad_input(cause).help(help)
}

fn has_extras(url: &Url) -> bool {
    let parts = [url.password(), url.query(), url.fragment()];
    !url.username().is_empty() || parts.iter().any(Option::is_some)
}

fn is_name(text: &str, marks: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    (1..=255).contains(&text.len()) && text.chars().all(is_allowed)
}

impl Address {
    /// `variable` looks one up in the environment.
    pub fn parse(text: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let unusable = |why: &str| refusal(&format!("the storage's URL {why}"), FORMS);
        let url = Url::parse(text).map_err(|error| unusable(&format!("is no URL: {error}")))?;
        if has_extras(&url) {
            let cause = "the storage's URL has a user, a password, a query or a fragment";
            return Err(refusal(cause, &format!("{FORMS}; for S3, {KEYS}")));
        }
        let host = url.host_str().unwrap_or_default();
        let bucket = match url.scheme() {
            "file" if host.is_empty() && text.trim_start().starts_with("file://") => None,
            "file" => return Err(unusable("has no absolute path")),
            "s3" if is_name(host, ".-_") && url.port().is_none() => {
                Some(Bucket::read(host, variable)?)
            }
            "s3" => {
                let help = format!("{FORMS}, and put the server in AWS_ENDPOINT_URL");
                return Err(refusal("the storage's URL names no bucket", &help));
            }
            _ => return Err(unusable("has an unknown scheme")),
        };
        let prefix = Path::from_url_path(url.path().trim_end_matches('/'));
        let prefix =
            prefix.map_err(|_| unusable("has an empty or unprintable part in its path"))?;
        if bucket.is_none() && prefix.is_root() {
            return Err(unusable("names no folder"));
        }
        Ok(Self {
            name: url.as_str().trim_end_matches('/').to_owned(),
            prefix,
            bucket,
        })
    }
}

impl Bucket {
    fn read(name: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        // A value from a file, or from a cluster's secret, often ends in a newline.
        let get = |name: &str| Some(variable(name)?.trim().to_owned()).filter(|it| !it.is_empty());
        let credential = |name: &str| match get(name) {
            Some(value) if !value.chars().all(|c| c.is_ascii_graphic()) => Err(refusal(
                &format!("{name} holds a space or an unusual character"),
                "set it again",
            )),
            value => Ok(value),
        };
        let required = |name: &str| {
            let cause = format!("S3 needs credentials, and {name} is not set");
            credential(name)?.ok_or_else(|| refusal(&cause, KEYS))
        };
        let region = get("AWS_REGION").or_else(|| get("AWS_DEFAULT_REGION"));
        let region = region.unwrap_or_else(|| "us-east-1".into());
        if !is_name(&region, "-_") {
            let help = "set AWS_REGION to a name such as eu-west-1";
            return Err(refusal("the region has an unusual character", help));
        }
        let names = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
        let given = (names.into_iter()).find_map(|name| Some(endpoint(name, &get(name)?)));
        Ok(Self {
            name: name.to_owned(),
            endpoint: given.transpose()?,
            region,
            key_id: required("AWS_ACCESS_KEY_ID")?,
            secret: required("AWS_SECRET_ACCESS_KEY")?,
            token: credential("AWS_SESSION_TOKEN")?,
        })
    }
}

fn endpoint(variable: &str, text: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && !has_extras(url)
            && url.as_str().parse::<hyper::Uri>().is_ok()
    };
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        let help = "write https://HOST or http://HOST:PORT, with no user or password";
        refusal(&format!("{variable} is not a server's address"), help)
    })
}
