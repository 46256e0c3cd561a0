//! Headless Firefox, driven over WebDriver and confined to loopback.

use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;
use tenfold_common::net::http_client;
use tenfold_testkit::services::servers;
use tenfold_testkit::{Process, TIMEOUT, free_port, until};

/// In CSS pixels.
const PHONE_WIDTH: u64 = 360;

/// The preference that sets `prefers-color-scheme` for pages: 0 is dark, and 1 is light.
const COLOR_SCHEME: &str = "layout.css.prefers-color-scheme.content-override";

pub struct Browser {
    http: reqwest::Client,
    session: String,
    _driver: Process,
    _home: TempDir,
}

/// A fontconfig file that hides the machine's own fonts, so that text has the same width everywhere.
fn only_fonts_in(folder: &Path) -> String {
    let fallback = r#"<edit name="family" mode="append"><string>DejaVu Sans</string></edit>"#;
    let folder = folder.display();
    format!("<fontconfig><dir>{folder}</dir><match>{fallback}</match></fontconfig>")
}

fn preferences(fonts: &Path) -> Value {
    let closed_port = free_port();
    json!({
        // Firefox contacts Mozilla's services by itself. To keep it on loopback, it may resolve no
        // name, and must reach every other address through a proxy that does not exist.
        "network.dns.disabled": true,
        "network.proxy.type": 1,
        "network.proxy.socks": "127.0.0.1",
        "network.proxy.socks_port": closed_port,
        "network.proxy.allow_bypass": false,
        "network.proxy.failover_direct": false,

        // Pages are drawn in a sandbox that may read only the usual font folders.
        "security.sandbox.content.read_path_whitelist": format!("{}/", fonts.display()),
        "ui.prefersReducedMotion": 1,
        COLOR_SCHEME: 1,
    })
}

impl Browser {
    pub async fn start() -> Self {
        let (programs, home) = (servers("browser"), TempDir::new().unwrap());
        let [port, marionette_port, websocket_port] = std::array::from_fn(|_| free_port());
        let (fonts, font_config) = (
            programs.with_file_name("fonts"),
            home.path().join("fonts.conf"),
        );
        std::fs::write(&font_config, only_fonts_in(&fonts)).unwrap();
        let mut command = Command::new(programs.join("geckodriver"));
        command
            .env_clear()
            .env("HOME", home.path())
            .env("TMPDIR", home.path())
            .env("FONTCONFIG_FILE", font_config)
            .env("LD_LIBRARY_PATH", programs.join("../lib"))
            .arg(format!("--port={port}"))
            .arg(format!("--marionette-port={marionette_port}"))
            .arg(format!("--websocket-port={websocket_port}"))
            // For `run_privileged`.
            .arg("--allow-system-access");
        let mut driver = Process::start("geckodriver", command);
        driver.wait_for_port(port);
        let mut browser = Self {
            http: http_client(TIMEOUT),
            session: format!("http://127.0.0.1:{port}/session"),
            _driver: driver,
            _home: home,
        };
        let options = json!({
            "binary": programs.join("FirefoxApp/firefox"),
            "args": ["--headless"],
            "prefs": preferences(&fonts),
        });
        let body = json!({ "capabilities": { "alwaysMatch": { "moz:firefoxOptions": options } } });
        let session = browser.post("", body).await.unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        let size = json!({ "width": 1280, "height": 1000 });
        browser.post("/window/rect", size).await.unwrap();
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

    /// The text of each visible element that matches `selector`.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let matches = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = format!("{matches}.filter(e => e.checkVisibility()).map(e => e.textContent)");
        serde_json::from_value(self.evaluate(&texts).await).unwrap()
    }

    /// Waits until a visible element that matches `selector` contains `text`.
    pub async fn sees(&self, selector: &str, text: &str) {
        until(&format!("{selector} shows {text:?}"), async || {
            self.texts(selector).await.iter().any(|t| t.contains(text))
        })
        .await;
    }

    /// Waits until exactly `count` visible elements match `selector`.
    pub async fn counts(&self, selector: &str, count: usize) {
        let holds = async || self.texts(selector).await.len() == count;
        until(&format!("there are {count} of {selector}"), holds).await;
    }

    /// Sends a WebDriver action to the first element that matches `selector`, as soon as a user could.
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

    /// Replaces the text of a field.
    pub async fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "clear", json!({})).await;
        self.act(selector, "value", json!({ "text": text })).await;
    }

    /// Runs a script in Firefox's own window, from where it can reach the browser's internals.
    async fn run_privileged(&self, script: &str) -> Value {
        let enter = |context| self.post("/moz/context", json!({ "context": context }));
        enter("chrome").await.unwrap();
        let result = self.post("/execute/sync", json!({ "script": script, "args": [] }));
        let result = result.await.unwrap();
        enter("content").await.unwrap();
        result
    }

    /// Narrows the page to [`PHONE_WIDTH`], and makes the browser prefer a dark color scheme.
    pub async fn emulate_phone_in_dark_mode(&self) {
        // The window itself cannot be made this narrow.
        let script = format!(
            "gBrowser.selectedBrowser.style.maxWidth = '{PHONE_WIDTH}px';
             Services.prefs.setIntPref('{COLOR_SCHEME}', 0);"
        );
        self.run_privileged(&script).await;
        let has_changed = format!(
            "innerWidth == {PHONE_WIDTH} && matchMedia('(prefers-color-scheme: dark)').matches"
        );
        until("the page is narrow and dark", async || {
            self.evaluate(&has_changed).await == true
        })
        .await;
    }

    pub async fn assert_fits_a_phone_and_has_no_error(&self) {
        let width = self.evaluate("document.documentElement.scrollWidth");
        let width = width.await.as_u64().unwrap();
        assert!(width <= PHONE_WIDTH, "the page is {width} pixels wide");
        let errors = self.errors().await;
        assert!(errors.is_empty(), "{errors:#?}");
    }

    /// Saves a picture of the page in the folder `TENFOLD_SCREENSHOTS`, if that is set.
    pub async fn screenshot(&self, name: &str) {
        let Some(folder) = std::env::var_os("TENFOLD_SCREENSHOTS") else {
            return;
        };
        let request = self
            .http
            .get(format!("{}/moz/screenshot/full", self.session));
        let answer: Value = request.send().await.unwrap().json().await.unwrap();
        let picture = STANDARD.decode(answer["value"].as_str().unwrap()).unwrap();
        std::fs::write(Path::new(&folder).join(format!("{name}.png")), picture).unwrap();
    }

    /// The pages' uncaught exceptions and violations of the content security policy, so far.
    pub async fn errors(&self) -> Vec<String> {
        let script = "
            return Services.console.getMessageArray()
                .filter(m => m instanceof Ci.nsIScriptError && m.logLevel == m.error)
                .filter(m => m.category == 'CSP' || m.sourceName.startsWith('http://127.0.0.1'))
                .map(m => m.message)";
        serde_json::from_value(self.run_privileged(script).await).unwrap()
    }
}
