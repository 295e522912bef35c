//! Stands in for the cluster's DNS: A records of Services and of StatefulSets' pods, and no more.

use std::net::{Ipv4Addr, UdpSocket};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::Api;

const HEADER: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];
const NO_SUCH_NAME: u8 = 3;

/// Stops answering when dropped.
pub(super) struct Dns {
    _alive: Arc<()>,
}

impl Dns {
    /// The calling thread must be in the node's network.
    pub(super) fn start(api: Api, address: &str) -> anyhow::Result<Self> {
        let socket = UdpSocket::bind((address, 53))?;
        socket.set_read_timeout(Some(Duration::from_secs(1)))?;
        let alive = Arc::new(());
        let watched = Arc::downgrade(&alive);
        std::thread::spawn(move || {
            let mut query = [0; 512];
            while Weak::strong_count(&watched) > 0 {
                let Ok((length, client)) = socket.recv_from(&mut query) else { continue };
                if let Some(response) = response(&api, &query[..length]) {
                    // A client that gets no response retries.
                    let _ = socket.send_to(&response, client);
                }
            }
        });
        Ok(Self { _alive: alive })
    }
}

fn response(api: &Api, query: &[u8]) -> Option<Vec<u8>> {
    let (mut labels, mut at) = (Vec::new(), HEADER);
    while let length @ 1.. = usize::from(*query.get(at)?) {
        labels.push(str::from_utf8(query.get(at + 1..=at + length)?).ok()?);
        at += length + 1;
    }
    let question = query.get(HEADER..at + 5)?;
    let address = look_up(api, &labels);
    let record = address.filter(|_| query[at + 1..at + 3] == TYPE_A);

    let code = if address.is_some() { 0 } else { NO_SUCH_NAME };
    let header =
        [query[0], query[1], 0x85, 0x80 | code, 0, 1, 0, record.is_some().into(), 0, 0, 0, 0];
    let mut response = [&header, question].concat();
    if let Some(address) = record {
        // The question's name, type A, class IN, no time to live, four bytes.
        response
            .extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4].into_iter().chain(address.octets()));
    }
    Some(response)
}

fn look_up(api: &Api, labels: &[&str]) -> Option<Ipv4Addr> {
    let address = match labels {
        [service, namespace, "svc", "cluster", "local"] => {
            api.get("Service", &format!("{namespace}/{service}")).ok()?["spec"]["clusterIP"].take()
        }
        [pod, service, namespace, "svc", "cluster", "local"] => {
            let mut pod = api.get("Pod", &format!("{namespace}/{pod}")).ok()?;
            (pod["spec"]["subdomain"] == *service).then(|| pod["status"]["podIP"].take())?
        }
        _ => return None,
    };
    address.as_str()?.parse().ok()
}
