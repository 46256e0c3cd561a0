//! Headless Chromium, driven over WebDriver. It can resolve no name, so it stays on loopback.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use tenfold_common::net::http_client;
use tenfold_testkit::{PATIENCE, Process, free_port, until};

pub struct Browser {
    http: reqwest::Client,
    session: String,
    _driver: Process,
    _home: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let (port, home) = (free_port(), TempDir::new().unwrap());
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}"));
        command.env("HOME", home.path()).env("TMPDIR", home.path());
        let mut driver = Process::start("chromedriver (see scripts/packages)", command);
        driver.wait_for_port(port);
        let mut browser = Self {
            http: http_client(PATIENCE),
            session: format!("http://127.0.0.1:{port}/session"),
            _driver: driver,
            _home: home,
        };
        let args = [
            "--headless",
            // Its sandbox does not start as root, or in most containers.
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--disable-gpu",
            "--disable-background-networking",
            "--force-prefers-reduced-motion",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,1000",
        ];
        let wanted = json!({
            "goog:chromeOptions": { "args": args },
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        let body = json!({ "capabilities": { "alwaysMatch": wanted } });
        let session = browser.post("", body).await.unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value, Value> {
        let request = self.http.post(format!("{}{path}", self.session));
        let answer = request.json(&body).send().await.unwrap();
        let succeeded = answer.status().is_success();
        let value = answer.json::<Value>().await.unwrap()["value"].take();
        if succeeded { Ok(value) } else { Err(value) }
    }

    pub async fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url })).await.unwrap();
    }

    /// The value of a JavaScript expression.
    pub async fn evaluate(&self, expression: &str) -> Value {
        let body = json!({ "script": format!("return {expression}"), "args": [] });
        self.post("/execute/sync", body).await.unwrap()
    }

    /// The text of each visible match.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let matches = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = format!("{matches}.filter(e => e.checkVisibility()).map(e => e.textContent)");
        serde_json::from_value(self.evaluate(&texts).await).unwrap()
    }

    /// Waits until a visible match holds `text`.
    pub async fn sees(&self, selector: &str, text: &str) {
        until(&format!("{selector} shows {text:?}"), async || {
            self.texts(selector).await.iter().any(|t| t.contains(text))
        })
        .await;
    }

    /// Waits until there are just so many visible matches.
    pub async fn counts(&self, selector: &str, count: usize) {
        let holds = async || self.texts(selector).await.len() == count;
        until(&format!("there are {count} of {selector}"), holds).await;
    }

    /// Does something to the first match, as soon as a user could.
    async fn act(&self, selector: &str, action: &str, body: Value) {
        let query = json!({ "using": "css selector", "value": selector });
        until(&format!("{selector} takes a {action}"), async || {
            let Ok(Value::Object(found)) = self.post("/element", query.clone()).await else {
                return false;
            };
            let id = found.values().next().unwrap().as_str().unwrap();
            let path = format!("/element/{id}/{action}");
            self.post(&path, body.clone()).await.is_ok()
        })
        .await;
    }

    pub async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    pub async fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({ "text": text })).await;
    }

    /// Takes on a phone's width, and a liking for the dark.
    pub async fn become_a_dark_phone(&self) {
        let screen =
            json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false });
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] });
        for (command, params) in [
            ("setDeviceMetricsOverride", screen),
            ("setEmulatedMedia", media),
        ] {
            let body = json!({ "cmd": format!("Emulation.{command}"), "params": params });
            self.post("/goog/cdp/execute", body).await.unwrap();
        }
    }

    /// Exceptions and breaches of the content security policy, since the last call.
    pub async fn faults(&self) -> Vec<Value> {
        let log = self.post("/se/log", json!({ "type": "browser" })).await;
        let mut entries: Vec<Value> = serde_json::from_value(log.unwrap()).unwrap();
        entries.retain(|entry| entry["source"] != "network");
        entries
    }
}
