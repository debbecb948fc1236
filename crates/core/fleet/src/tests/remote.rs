//! URLs, a real folder, and the S3 client against loopback servers that misbehave.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::TcpListener;
use std::time::Duration;

use super::*;
use crate::address::Address;
use crate::bundle::MAX_BYTES;

const SECRETS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "TheKeyId"),
    ("AWS_SECRET_ACCESS_KEY", "TheSecret"),
    ("AWS_SESSION_TOKEN", "TheToken"),
];
/// Only ends a test that would otherwise never end.
const PATIENCE: Duration = Duration::from_secs(120);

/// A later variable overrides an earlier one.
fn parse(url: &str, variables: &[(&str, &str)]) -> crate::Result<Address> {
    let variable = |name: &str| Some(variables.iter().rfind(|it| it.0 == name)?.1.to_owned());
    Address::parse(url, &variable)
}

fn listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

fn bucket_at(endpoint: &str, timeout: Duration) -> Storage {
    let variables = [&SECRETS[..], &[("AWS_ENDPOINT_URL", endpoint)]].concat();
    Storage::at(parse("s3://bucket/team", &variables).unwrap(), timeout).unwrap()
}

/// A server that answers each request with what `answer` makes of its head.
fn serve(answer: impl Fn(&str) -> String + Send + 'static) -> Storage {
    let (listener, url) = listener();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            let _ = stream.write_all(answer(&head).as_bytes());
        }
    });
    bucket_at(&url, PATIENCE)
}

fn response(status: &str, body: &str) -> String {
    let length = body.len();
    format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
}

fn tells_a_secret(text: &str) -> bool {
    SECRETS.iter().any(|(_, secret)| text.contains(secret))
}

#[test]
fn a_bad_url_or_variable_is_refused_without_being_repeated() {
    let endpoint = "AWS_ENDPOINT_URL";
    for (url, variable, cause) in [
        ("TheSecret", ("", ""), "is no URL"),
        ("gs://TheSecret", ("", ""), "unknown scheme"),
        ("s3://TheKeyId:TheSecret@bucket", ("", ""), "a password"),
        ("s3://TheKeyId:TheSecret/x@bucket", ("", ""), "is no URL"),
        ("s3://bucket?key=TheSecret", ("", ""), "a query"),
        ("s3:///prefix", ("", ""), "names no bucket"),
        ("s3://server:9000/bucket", ("", ""), endpoint),
        ("s3://bucket/a//b", ("", ""), "an empty"),
        ("file://relative/folder", ("", ""), "no absolute path"),
        ("file:relative", ("", ""), "no absolute path"),
        ("file:///", ("", ""), "names no folder"),
        ("s3://b", (SECRETS[0].0, ""), "AWS_ACCESS_KEY_ID is not set"),
        ("s3://b", (SECRETS[1].0, " "), "ACCESS_KEY is not set"),
        ("s3://b", (SECRETS[2].0, "TheToken\nx"), "unusual character"),
        ("s3://b", ("AWS_REGION", "a.example/"), "region"),
        ("s3://b", (endpoint, "localhost:9000"), endpoint),
        ("s3://b", (endpoint, "http://a:TheSecret@b"), endpoint),
    ] {
        let error = parse(url, &[&SECRETS[..], &[variable]].concat()).err();
        let error = error.unwrap_or_else(|| panic!("{url} with {variable:?} was taken"));
        let text = error.to_string();
        assert!(text.contains(cause) && text.contains("help: "), "{text}");
        assert!(error.is_bad_input() && !tells_a_secret(&text), "{text}");
    }
    let padded = [SECRETS[0], (SECRETS[1].0, "TheSecret\r\n")];
    let address = parse("s3://bucket/a/", &padded).unwrap();
    assert_eq!(address.name, "s3://bucket/a");
    assert_eq!(address.bucket.unwrap().secret, "TheSecret");
}

#[test]
fn a_folder_is_made_when_needed_and_its_odd_contents_do_no_harm() {
    let root = tempfile::tempdir().unwrap();
    let storage = Storage::open(&format!("file://{}/a b/", root.path().display())).unwrap();
    let mut follower = Follower::new(&storage, Cursor::default());
    assert!(follower.news().is_empty());
    let paths = write(&storage, ["one", "huge"]);
    let folder = root.path().join("a b");
    let huge = fs::File::create(folder.join(&paths[1])).unwrap();
    huge.set_len(MAX_BYTES as u64 + 1).unwrap();
    fs::create_dir(folder.join("v1/kernel/00000001")).unwrap();
    fs::write(folder.join(format!("{}#1", paths[0])), "cut off").unwrap();
    write(&storage, ["two"]);
    assert_eq!(follower.news(), ["one", "two"]);
    assert_eq!(follower.shelves.head(), 0);
    assert!(follower.warnings[0].ends_with("larger than 16 MiB"));
}

#[test]
fn what_a_server_repeats_of_the_credentials_is_not_shown() {
    let storage = serve(|head| {
        assert!(head.contains("TheKeyId") && head.contains("TheToken"));
        let code = if head.contains("/echo ") {
            "TheToken"
        } else {
            "SignatureDoesNotMatch"
        };
        let body = format!("<Error><Code>{code}</Code><Request>{head}</Request></Error>");
        response("403 Forbidden", &body)
    });
    let error = |path| storage.objects.get(path).unwrap_err().to_string();
    assert!(error("x").ends_with("403 Forbidden: SignatureDoesNotMatch"));
    assert!(error("echo").ends_with("403 Forbidden: [hidden]"));
    assert!(!tells_a_secret(&storage.identity));
}

#[test]
fn a_redirect_is_not_followed() {
    let (elsewhere, url) = listener();
    let status = format!("307 Temporary Redirect\r\nlocation: {url}/x");
    let error = serve(move |_| response(&status, "")).objects.get("x");
    assert!(error.unwrap_err().to_string().contains("307"));
    elsewhere.set_nonblocking(true).unwrap();
    assert_eq!(
        elsewhere.accept().unwrap_err().kind(),
        ErrorKind::WouldBlock
    );
}

#[test]
fn answers_that_are_huge_senseless_or_absent_come_to_an_end() {
    let huge = serve(|_| {
        "HTTP/1.1 200 OK\r\netag: \"1\"\r\nlast-modified: Thu, 01 Jan 1970 00:00:00 GMT\r\ncontent-length: 99999999999\r\n\r\n".into()
    });
    assert!(matches!(huge.objects.get("x"), Err(Trouble::Damaged(_))));
    assert!(huge.objects.list("x").is_err());

    let unannounced = serve(|_| format!("HTTP/1.1 200 OK\r\n\r\n{}", " ".repeat(MAX_BYTES + 1)));
    let endless = serve(|head| {
        let page = blake3::hash(head.as_bytes());
        let token = format!("<NextContinuationToken>{page}</NextContinuationToken>");
        let (more, padding) = ("<IsTruncated>true</IsTruncated>", " ".repeat(1 << 20));
        let body = format!("<ListBucketResult>{more}{token}</ListBucketResult>{padding}");
        response("200 OK", &body)
    });
    for storage in [unannounced, endless] {
        let error = storage.objects.folders("x").unwrap_err().to_string();
        assert!(error.contains("limit"), "{error}");
    }
    assert!(serve(|_| "nonsense".into()).objects.folders("x").is_err());

    let (_silent, url) = listener();
    let error = bucket_at(&url, Duration::from_millis(50)).objects.get("x");
    assert_eq!(error.unwrap_err().to_string(), "no answer within 50ms");
}
