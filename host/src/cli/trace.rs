//! Where `tracing` goes: events to standard error with `WARPLD_LOG`, and spans to a file with `--trace`.

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use serde_json::{Map, Value, json};
use tracing::Subscriber;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, Registry};

use crate::base::diagnostics::{Diagnostic, Diagnostics, Outcome, catalogue};
use crate::output::StagedFile;

static LOG_LEVEL: OnceLock<LevelFilter> = OnceLock::new();

fn log<S: Subscriber + for<'s> LookupSpan<'s>>() -> Option<impl Layer<S>> {
    let level = *LOG_LEVEL.get()?;
    Some(tracing_subscriber::fmt::layer().with_writer(io::stderr).without_time().with_filter(level))
}

/// `WARPLD_LOG=LEVEL` prints the events of the host and of all plugins.
pub fn start_log() -> Result<(), Diagnostic> {
    let Some(level) = std::env::var("WARPLD_LOG").ok().filter(|level| !level.is_empty()) else {
        return Ok(());
    };
    let level = level.parse().map_err(|_| {
        catalogue::BAD_OPTION
            .with(format!("WARPLD_LOG is '{level}', not one of off, error, warn, info, debug and trace"))
    })?;
    LOG_LEVEL.get_or_init(|| level);
    // A program that calls this function may have a subscriber of its own.
    let _ = tracing::subscriber::set_global_default(Registry::default().with(log()));
    Ok(())
}

/// Runs `work`, and then writes its spans to `path` in Chrome's trace format, even if it has failed.
pub fn record<T>(
    path: &Path,
    diagnostics: &Diagnostics<'_>,
    work: impl FnOnce() -> Outcome<T>,
) -> Outcome<T> {
    let events = Arc::default();
    let timeline = Timeline { start: Instant::now(), events: Arc::clone(&events) };
    let outcome = tracing::subscriber::with_default(Registry::default().with(timeline).with(log()), work);
    let events = events.lock().unwrap_or_else(PoisonError::into_inner).join(",\n");
    StagedFile::save(path, format!("{{\"traceEvents\":[\n{events}\n]}}\n").into_bytes())
        .map_err(|problem| diagnostics.fatal(problem))?;
    outcome
}

/// Notes when each thread enters and leaves each span. A span's field `name` is its title, if it has one.
struct Timeline {
    start: Instant,
    events: Arc<Mutex<Vec<String>>>,
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl Timeline {
    fn add(&self, phase: &str, id: &Id, context: &Context<'_, Registry>) {
        let Some(span) = context.span(id) else { return };
        let mut fields = span.extensions().get::<Fields>().map(|fields| fields.0.clone()).unwrap_or_default();
        let event = json!({
            "ph": phase,
            "name": fields.remove("name").unwrap_or_else(|| span.name().into()),
            "ts": self.start.elapsed().as_nanos() as f64 / 1e3,
            "pid": std::process::id(),
            "tid": rustix::thread::gettid().as_raw_pid(),
            "args": fields,
        });
        self.events.lock().unwrap_or_else(PoisonError::into_inner).push(event.to_string());
    }
}

impl Layer<Registry> for Timeline {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, Registry>) {
        self.add("B", id, &context);
    }

    fn on_exit(&self, id: &Id, context: Context<'_, Registry>) {
        self.add("E", id, &context);
    }
}
