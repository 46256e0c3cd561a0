//! Logs, on standard error, as text or as JSON.

use std::fmt;
use std::io::IsTerminal;

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::{JsonFields, Writer};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormattedFields, MakeWriter, layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

#[derive(clap::Args)]
pub struct LogFlags {
    /// How much to log: off, error, warn, info, debug or trace
    #[arg(
        long,
        global = true,
        env = "TENFOLD_LOG",
        value_name = "LEVEL",
        default_value = "info",
        display_order = 999
    )]
    log: LevelFilter,

    /// How to write a log line
    #[arg(
        long,
        global = true,
        env = "TENFOLD_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        display_order = 999
    )]
    log_format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogFlags {
    pub fn start(&self) {
        let colour = std::io::stderr().is_terminal();
        self.subscriber(std::io::stderr, colour).init();
    }

    /// Prints the error that ends the process, whatever the level.
    pub fn report(&self, error: &str) {
        match self.log_format {
            Format::Text => eprintln!("error: {error}"),
            Format::Json => {
                let mut line = Fields::default();
                line.set("message", error);
                eprintln!("{}", line.stamped(Level::ERROR));
            }
        }
    }

    fn subscriber<W>(&self, writer: W, colour: bool) -> impl Subscriber + Send + Sync + use<W>
    where
        W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
    {
        let lines = layer().with_writer(writer);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(colour).with_target(false).boxed(),
            Format::Json => lines
                .fmt_fields(JsonFields::new())
                .event_format(FlatJson)
                .boxed(),
        };
        // Only our own crates log: the libraries' lines can hold passwords and signed URLs. Spans
        // are kept at every level, since they add the job, partition and worker to a warning.
        let level = self.log;
        let filter = filter_fn(move |site| {
            site.target().starts_with("tenfold") && (site.is_span() || *site.level() <= level)
        });
        tracing_subscriber::registry().with(lines).with(filter)
    }
}

/// Writes each event as one JSON object, with its spans' fields at the top level beside its own. A
/// field such as `job` is then in the same place whether the event or a span set it.
struct FlatJson;

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for FlatJson {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, JsonFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = Fields::default();
        for span in context
            .event_scope()
            .into_iter()
            .flat_map(|s| s.from_root())
        {
            if let Some(fields) = span.extensions().get::<FormattedFields<JsonFields>>() {
                let fields: Map<_, _> = serde_json::from_str(fields).unwrap_or_default();
                line.0.extend(fields);
            }
        }
        event.record(&mut line);
        writeln!(writer, "{}", line.stamped(*event.metadata().level()))
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    fn stamped(mut self, level: Level) -> Value {
        let mut time = String::new();
        let written = SystemTime.format_time(&mut Writer::new(&mut time));
        self.set("time", written.ok().map(|()| time));
        self.set("level", level.as_str().to_lowercase());
        Value::Object(self.0)
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The log of a worker's attempt, at the level `warn`.
    fn warnings(log_format: Format) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = LevelFilter::WARN;
        let subscriber = LogFlags { log, log_format }.subscriber(file.reopen().unwrap(), false);
        tracing::subscriber::with_default(subscriber, || {
            let _attempt =
                tracing::info_span!("attempt", job = %"j-1", partition = 3_usize).entered();
            tracing::info!("proving");
            tracing::error!(target: "lapin", "amqp://user:password@host");
            tracing::warn!(worker = "a \"name\"\n", seconds = 1.5, "it {}", "failed");
        });
        std::fs::read_to_string(file.path()).unwrap()
    }

    #[test]
    fn a_json_line_is_flat_and_has_the_fields_of_its_spans() {
        let text = warnings(Format::Json);
        assert_eq!(text.lines().count(), 1);
        let mut line: Map<String, Value> = serde_json::from_str(&text).unwrap();
        assert!(
            line.remove("time")
                .unwrap()
                .as_str()
                .unwrap()
                .ends_with('Z')
        );
        let expected = json!({
            "level": "warn",
            "message": "it failed",
            "job": "j-1",
            "partition": 3,
            "worker": "a \"name\"\n",
            "seconds": 1.5,
        });
        assert_eq!(Value::Object(line), expected);
    }

    #[test]
    fn a_text_line_has_the_fields_of_its_spans() {
        let text = warnings(Format::Text);
        assert_eq!(text.lines().count(), 1);
        assert!(
            text.contains("attempt{job=j-1 partition=3}: it failed"),
            "{text}"
        );
    }
}
