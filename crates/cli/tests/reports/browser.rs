//! Drives Chromium through its DevTools protocol, over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Chromium takes its commands on descriptor 3, and answers on 4.
const LAUNCH: &str = "exec chromium --remote-debugging-pipe --headless --disable-gpu \
    --disable-quic --no-first-run --disable-background-networking --disable-component-update \
    --disable-sync --no-proxy-server \"$@\" 3<&0 4>&1 </dev/null >/dev/null 2>&1";
/// Only ends a test that would otherwise never end.
const PATIENCE: Duration = Duration::from_secs(180);

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    sent: u64,
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        command
            .args(["-c", LAUNCH, "sh"])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            // Its sandbox refuses to work as root.
            .args(
                rustix::process::geteuid()
                    .is_root()
                    .then_some("--no-sandbox"),
            );
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut browser = Self {
            answers: BufReader::new(child.stdout.take().unwrap()),
            child,
            session: None,
            sent: 0,
            events: Vec::new(),
            _profile: profile,
        };
        let mut tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        tab["flatten"] = true.into();
        browser.session = Some(browser.call("Target.attachToTarget", tab)["sessionId"].take());
        for domain in ["Log", "Network", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    /// Null if it failed, as it may while a page is replaced.
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut command = json!({"id": self.sent, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        write!(self.child.stdin.as_ref().unwrap(), "{command}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(
                bytes.pop(),
                Some(0),
                "chromium has ended; `make test` installs it"
            );
            let mut answer: Value = serde_json::from_slice(&bytes).unwrap();
            if answer["id"] == self.sent {
                return answer["result"].take();
            }
            self.events.push(answer);
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "userGesture": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        let began = Instant::now();
        while self.evaluate(&format!("Boolean({condition})")) != true {
            if began.elapsed() > PATIENCE {
                let page = self.evaluate("location.href + document.body.innerText.slice(0, 3000)");
                panic!("never {condition} in {page}");
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    pub fn open(&mut self, url: &str) {
        let outcome = self.call("Page.navigate", json!({"url": url}));
        assert!(outcome["errorText"].is_null(), "{url}: {outcome}");
    }

    /// Waits for an element that matches `selector` and holds `text`. Returns an expression for it.
    #[track_caller]
    pub fn see(&mut self, selector: &str, text: &str) -> String {
        let (selector, text) = (json!(selector), json!(text));
        let all = format!("[...document.querySelectorAll({selector})]");
        let element = format!("{all}.find(it => it.textContent.includes({text}))");
        self.until(&element);
        element
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let element = self.see(selector, text);
        // The page's scripts are deferred, and listen only once it has loaded.
        self.until(&format!(
            "document.readyState === 'complete' && ({element}.click(), true)"
        ));
    }

    /// Requires that no page so far has had an error, or asked for anything outside `home`.
    #[track_caller]
    pub fn assert_quiet(&mut self, home: &str) {
        self.evaluate("0");
        let mut requests = 0;
        for event in self.events.drain(..) {
            let (method, params) = (&event["method"], &event["params"]);
            assert!(
                method != "Runtime.exceptionThrown" && params["entry"]["level"] != "error",
                "{event}"
            );
            if method == "Network.requestWillBeSent" {
                let url = params["request"]["url"].as_str().unwrap();
                assert!(url.starts_with(home) || url == "data:,", "{url}");
                requests += 1;
            }
        }
        assert!(requests > 0);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Waiting closes the pipe, at which Chromium ends with all its helpers.
        let _ = self.child.wait();
    }
}
