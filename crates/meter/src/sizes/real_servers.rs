//! The query client against real Prometheus and VictoriaMetrics, which scrape stand-in gauges.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tenantry_net::prometheus::{Matchers, Options};
use tenantry_testbed::{
    Authority, BucketGauges, MetricsStore, Reply, StandIn, programs, sandbox, wait,
};
use tokio::runtime::Runtime;

use super::gateways::Verdict;
use super::poller::Poller;
use super::size::{Answer, Cause};
use super::{BucketMetrics, EndpointOptions, Endpoints, Preset, Routing};
use crate::fixtures::TIMEOUTS;

fn options(url: &str) -> EndpointOptions {
    EndpointOptions {
        endpoint: Options {
            url: url.into(),
            token_file: None,
            ca_file: None,
            headers: Vec::new(),
            timeout: Duration::from_secs(30),
        },
        url_pattern: String::new(),
        metrics: BucketMetrics::of(Preset::Seaweedfs),
        matchers: Matchers::default(),
        max_size: 1 << 53,
    }
}

struct Client(Poller, Runtime);

impl Client {
    fn new(options: EndpointOptions) -> Result<Self> {
        let endpoints = Endpoints::new(options)?;
        let Routing::Fixed(url) = endpoints.routing() else { panic!("an endpoint is given") };
        Ok(Self(Poller::new(endpoints.store(&url), TIMEOUTS), Runtime::new()?))
    }

    /// The verdicts on the logical sizes, in order.
    fn verdicts(&mut self, names: &[impl AsRef<str>]) -> Vec<Verdict> {
        let names: Vec<Arc<str>> = names.iter().map(|name| name.as_ref().into()).collect();
        let round = self.1.block_on(self.0.poll(&names));
        names.iter().map(|name| round.verdicts[name][0]).collect()
    }

    fn sizes(&mut self, names: &[impl AsRef<str>]) -> Vec<Answer> {
        self.verdicts(names).iter().map(|verdict| verdict.answer).collect()
    }
}

#[test]
fn on_prometheus() -> Result<()> {
    exercise(MetricsStore::prometheus)
}

#[test]
fn on_victoria_metrics() -> Result<()> {
    let Some(program) = programs::from_debian_or_skip("victoria-metrics") else { return Ok(()) };
    exercise(|targets| MetricsStore::victoria_metrics(&program, targets))
}

fn exercise(start: impl FnOnce(&[SocketAddr]) -> Result<MetricsStore>) -> Result<()> {
    let (first, second) = (BucketGauges::start()?, BucketGauges::start()?);
    // As long as COSI's names, of which VictoriaMetrics takes only 370 in one query.
    let names: Vec<_> =
        (0..1000).map(|n| format!("bucket-00000000-0000-4000-8000-{n:012}")).collect();
    let sizes: Vec<Answer> = (0..1000).map(|n| Ok(n * 1_000_003)).collect();
    names.iter().zip(sizes.iter().flatten()).for_each(|(name, size)| first.set(name, size));
    let odd = [("a.b", "1"), ("axb", "2"), (r#"q"}|.*\"#, "3"), ("below", "-1"), ("inf", "+Inf")];
    // github.com/seaweedfs/seaweedfs/issues/3453: an empty bucket's gauge showed exbibytes.
    for (name, size) in odd.into_iter().chain([("absurd", "1.8e19")]) {
        first.set(name, size);
    }
    for gateway in [&first, &second] {
        gateway.set("shared", 500);
    }
    let store = start(&[first.address(), second.address()])?;
    let mut client = Client::new(options(&store.url))?;

    wait::until("all 1,000 sizes are right", || Ok(client.sizes(&names) == sizes))?;
    let impossible = Err(Cause::ImpossibleValue);
    wait::for_value(
        vec![Ok(1), Ok(3), impossible, impossible, impossible, Err(Cause::SeriesMissing)],
        || Ok(client.sizes(&["a.b", odd[2].0, "below", "inf", "absurd", "never"])),
    )?;

    let scoped = |matchers: String| {
        Client::new(EndpointOptions { matchers: matchers.parse().unwrap(), ..options(&store.url) })
    };
    assert_eq!(scoped("job=another".into())?.sizes(&["shared"]), [Err(Cause::SeriesMissing)]);
    let mut of_second = scoped(format!("job=s3,instance={}", second.address()))?;
    wait::for_value(vec![Ok(500), Err(Cause::SeriesMissing)], || {
        Ok(of_second.sizes(&["shared", "a.b"]))
    })?;
    assert_eq!(client.verdicts(&["shared"]), [Verdict { answer: Ok(500), disputed: false }]);

    // Some scrapes with no change, so that the change which follows is certainly the later event.
    for tick in 0..3 {
        second.set("clock", tick);
        wait::for_value(vec![Ok(tick)], || Ok(client.sizes(&["clock"])))?;
    }
    // Down and then up, so that neither the least nor the greatest would do.
    for (gateway, size) in [(&second, 20), (&second, 900)] {
        gateway.set("shared", size);
        let followed = Verdict { answer: Ok(size), disputed: true };
        wait::for_value(vec![followed], || Ok(client.verdicts(&["shared"])))?;
        assert_eq!(Client::new(options(&store.url))?.verdicts(&["shared"]), [followed]);
    }

    // What a back-fill asks for.
    let (endpoints, now) =
        (Endpoints::new(options(&store.url))?, jiff::Timestamp::now().as_second());
    let Routing::Fixed(url) = endpoints.routing() else { panic!("an endpoint is given") };
    for (during, expected) in [(now - 600..now + 300, &[0, 1, 2][..]), (now - 1200..now - 600, &[])]
    {
        let store = endpoints.store(&url);
        let selector = store.selector([&*store.metrics.size], &["clock".into()]);
        let gateways = client.1.block_on(store.samples(&selector, during)).unwrap();
        let mut sizes: Vec<_> =
            gateways.into_values().flat_map(|samples| samples.into_values().flatten()).collect();
        sizes.dedup();
        assert_eq!(sizes, expected);
    }

    first.remove("a.b");
    wait::for_value(vec![Err(Cause::SeriesMissing)], || Ok(client.sizes(&["a.b"])))?;
    let mut wrong_path = Client::new(options(&format!("{}/wrong", store.url)))?;
    assert_eq!(wrong_path.sizes(&["axb"]), [Err(Cause::QueryFailed)]);
    Ok(())
}

const EMPTY: &str = r#"{"status": "success", "data": {"resultType": "vector", "result": []}}"#;

#[test]
fn a_private_ca_a_rotated_token_and_headers_reach_the_endpoint() -> Result<()> {
    let authority = Authority::new(&[])?;
    let server = StandIn::start(Some(&authority), |_| Reply::new(200, EMPTY))?;
    let token = sandbox::file("token", "\u{feff}first\r\n")?;
    let trusting = |authority: &Authority| {
        let plain = options(&server.url());
        let endpoint = Options {
            token_file: Some(token.clone()),
            ca_file: Some(authority.ca.clone()),
            headers: vec!["X-Scope-OrgID: platform".into()],
            ..plain.endpoint
        };
        Client::new(EndpointOptions { endpoint, ..plain })
    };
    assert_eq!(trusting(&Authority::new(&[])?)?.sizes(&["b"]), [Err(Cause::Unreachable)]);

    let mut client = trusting(&authority)?;
    assert_eq!(client.sizes(&["b"]), [Err(Cause::SeriesMissing)]);
    std::fs::write(&token, "second")?;
    client.sizes(&["b"]);
    let requests = server.requests();
    let sent: Vec<_> = requests
        .iter()
        .map(|request| ["authorization", "x-scope-orgid"].map(|name| request.header(name).unwrap()))
        .collect();
    assert_eq!(sent, [["Bearer first", "platform"], ["Bearer second", "platform"]]);
    Ok(())
}

#[test]
fn credentials_do_not_follow_a_redirect() -> Result<()> {
    let elsewhere = StandIn::start(None, |_| Reply::new(200, EMPTY))?;
    let target = elsewhere.url();
    let server =
        StandIn::start(None, move |_| Reply::new(307, "").with_header("location", &target))?;
    let mut client = Client::new(options(&format!("http://user:password@{}", server.address())))?;
    assert_eq!(client.sizes(&["b"]), [Err(Cause::QueryFailed)]);
    assert!(elsewhere.requests().is_empty());
    Ok(())
}
