//! From the standard `OTEL_*` variables to an exporter and a rate of sampling.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use opentelemetry_otlp::tonic_types::transport::{Certificate, ClientTlsConfig, Identity};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::runtime::TokioCurrentThread;
use opentelemetry_sdk::trace::span_processor_with_async_runtime::BatchSpanProcessor;
use opentelemetry_sdk::trace::{self, Sampler, SdkTracerProvider, SpanData};

pub struct Settings {
    pub provider: SdkTracerProvider,
    pub ratio: f64,
    pub follows_parent: bool,
}

/// `None` if tracing is off.
pub fn read(default_service_name: &'static str) -> Result<Option<Settings>, String> {
    let is_off = is(variable("OTEL_SDK_DISABLED"), "true") || is(variable("OTEL_TRACES_EXPORTER"), "none");
    let Some(endpoint) = otlp("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
    let (ratio, follows_parent) = sampler()?;
    // The SDK would panic.
    if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_some_and(|size| size.parse() == Ok(0_usize)) {
        return Err("OTEL_BSP_MAX_QUEUE_SIZE must be above 0".to_owned());
    }
    let attributes = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || attributes.split(',').any(|pair| pair.split('=').next().map(str::trim) == Some("service.name"));
    let resource = if is_named {
        Resource::builder()
    } else {
        Resource::builder().with_service_name(default_service_name)
    };
    let exporter = Logged { exporter: exporter(&endpoint)?, is_failing: AtomicBool::new(false) };
    let provider = SdkTracerProvider::builder()
        .with_resource(resource.build())
        .with_sampler(Sampler::AlwaysOn)
        .with_span_processor(BatchSpanProcessor::builder(exporter, TokioCurrentThread).build())
        .build();
    Ok(Some(Settings { provider, ratio, follows_parent }))
}

fn exporter(endpoint: &str) -> Result<SpanExporter, String> {
    let is_tls =
        endpoint.starts_with("https:") || !(endpoint.contains("://") || is(otlp("INSECURE"), "true"));
    // gRPC is the default, as that is all that kube-apiserver speaks to the same collector.
    let usual = if endpoint.contains(":4318") { "http/protobuf" } else { "grpc" };
    let grpc = || SpanExporter::builder().with_tonic().with_protocol(Protocol::Grpc);
    let built = match otlp("PROTOCOL").as_deref().unwrap_or(usual).to_lowercase().as_str() {
        "grpc" if is_tls => grpc().with_tls_config(tls()?).build(),
        "grpc" => grpc().build(),
        "http/protobuf" if endpoint.starts_with("http:") => {
            SpanExporter::builder().with_http().with_protocol(Protocol::HttpBinary).build()
        }
        other => {
            return Err(format!(
                "{other} is not supported there: use grpc, or http/protobuf to an http:// endpoint"
            ));
        }
    };
    built.map_err(|error| crate::with_causes(&error))
}

fn tls() -> Result<ClientTlsConfig, String> {
    let file = |name| {
        otlp(name)
            .map(|path| std::fs::read(&path).map_err(|error| format!("cannot read {path}: {error}")))
            .transpose()
    };
    let config = match file("CERTIFICATE")? {
        Some(authorities) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authorities)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    Ok(match file("CLIENT_CERTIFICATE")?.zip(file("CLIENT_KEY")?) {
        Some((chain, key)) => config.identity(Identity::from_pem(chain, key)),
        None => config,
    })
}

fn sampler() -> Result<(f64, bool), String> {
    let name = variable("OTEL_TRACES_SAMPLER").as_deref().unwrap_or("parentbased_always_on").to_lowercase();
    let ratio = match name.trim_start_matches("parentbased_") {
        "always_on" => Some(1.0),
        "always_off" => Some(0.0),
        "traceidratio" => variable("OTEL_TRACES_SAMPLER_ARG").map_or(Some(1.0), |ratio| ratio.parse().ok()),
        _ => return Err(format!("unknown OTEL_TRACES_SAMPLER {name}")),
    };
    let ratio = ratio.filter(|ratio| (0.0..=1.0).contains(ratio));
    Ok((ratio.ok_or("OTEL_TRACES_SAMPLER_ARG must be from 0 to 1")?, name.starts_with("parentbased_")))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn otlp(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is(value: Option<String>, word: &str) -> bool {
    value.is_some_and(|value| value.eq_ignore_ascii_case(word))
}

/// Logs the first of each run of failures, since libraries' own logs are kept out.
#[derive(Debug)]
struct Logged {
    exporter: SpanExporter,
    is_failing: AtomicBool,
}

impl trace::SpanExporter for Logged {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        if let (false, Err(error)) = (self.is_failing.swap(result.is_err(), Relaxed), &result) {
            tracing::warn!(%error, "cannot export traces");
        }
        result
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
