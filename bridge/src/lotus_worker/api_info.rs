//! A miner's address and token, as Lotus's programs take them in `MINER_API_INFO`.

use std::net::IpAddr;
use std::str::FromStr;

use tenfold_common::secret::Secret;
use url::Url;

/// Where a miner's JSON-RPC API is, and the token for it.
///
/// It parses from `TOKEN:ADDRESS`, where the address is a multiaddr or a URL:
///
/// ```
/// use tenfold_bridge::lotus_worker::ApiInfo;
///
/// let info: ApiInfo = "a.b.c:/ip4/127.0.0.1/tcp/2345/http".parse()?;
/// assert_eq!(info.url(), "http://127.0.0.1:2345/rpc/v0");
/// # Ok::<(), tenfold_bridge::lotus_worker::InvalidApiInfo>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiInfo {
    pub(super) url: Url,
    pub(super) token: Secret,
}

impl ApiInfo {
    /// The URL that calls are sent to.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }
}

/// The text is not `TOKEN:ADDRESS`. The error quotes none of it, since any part may be the token.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0}: expected TOKEN:/ip4/ADDRESS/tcp/PORT/http, as `lotus-miner auth api-info --perm admin` prints it"
)]
pub struct InvalidApiInfo(&'static str);

impl FromStr for ApiInfo {
    type Err = InvalidApiInfo;

    fn from_str(text: &str) -> Result<Self, InvalidApiInfo> {
        let is_padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}');
        // Lotus prints the value after the variable's name, and people paste the whole line.
        let text = text.split_once("_API_INFO=").map_or(text, |(_, it)| it);
        // Of several addresses, lotus-worker takes the first.
        let text = text.split_once(',').map_or(text, |(first, _)| first);
        let (token, address) = (text.trim_matches(is_padding).split_once(':'))
            .map(|(token, address)| (token.trim(), address.trim()))
            .filter(|(token, address)| {
                !(token.is_empty() || token.starts_with('/') || address.starts_with("//"))
            })
            .ok_or(InvalidApiInfo("it needs both a token and an address"))?;
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(InvalidApiInfo("the token has a space or is not ASCII"));
        }
        let url = endpoint(address);
        Ok(Self {
            url: url.ok_or(InvalidApiInfo("the address is no TCP multiaddr or URL"))?,
            token: token.to_owned().into(),
        })
    }
}

/// The API's URL. Lotus serves HTTP wherever it serves WebSockets.
fn endpoint(address: &str) -> Option<Url> {
    let base = match address.split_once("://") {
        Some(("http" | "ws", rest)) => format!("http://{rest}"),
        Some(("https" | "wss", rest)) => format!("https://{rest}"),
        Some(_) => return None,
        None => url_of_multiaddr(address)?,
    };
    let mut url = Url::parse(&base).ok()?;
    if !url.username().is_empty() || url.password().is_some() {
        return None;
    }
    let mut path = url.path_segments_mut().ok()?;
    path.pop_if_empty().extend(["rpc", "v0"]);
    drop(path);
    Some(url)
}

fn url_of_multiaddr(address: &str) -> Option<String> {
    let parts: Vec<_> = address.trim_end_matches('/').splitn(9, '/').collect();
    let ["", family, host, "tcp", port, layers @ ..] = &parts[..] else {
        return None;
    };
    // A miner that listens on every interface gives that as its address.
    let host = match (*family, host.parse()) {
        ("ip4", Ok(IpAddr::V4(ip))) if ip.is_unspecified() => "127.0.0.1".to_owned(),
        ("ip6", Ok(IpAddr::V6(ip))) if ip.is_unspecified() => "[::1]".to_owned(),
        ("ip6", Ok(IpAddr::V6(ip))) => format!("[{ip}]"),
        ("ip4", Ok(IpAddr::V4(_))) | ("dns" | "dns4" | "dns6", _) => {
            url::Host::parse(host).ok()?.to_string()
        }
        _ => return None,
    };
    let scheme = match layers {
        [] | ["http" | "ws"] => "http",
        ["https" | "wss" | "tls"] | ["tls", "http" | "ws"] => "https",
        _ => return None,
    };
    Some(format!("{scheme}://{host}:{}", port.parse::<u16>().ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_spelling_that_lotus_takes_gives_the_url() {
        for (address, base) in [
            ("/ip4/10.0.0.7/tcp/2345/http", "http://10.0.0.7:2345"),
            ("/ip4/10.0.0.7/tcp/2345", "http://10.0.0.7:2345"),
            ("/ip4/0.0.0.0/tcp/2345/ws/", "http://127.0.0.1:2345"),
            ("/ip6/fd00::7/tcp/2345/http", "http://[fd00::7]:2345"),
            ("/dns/miner.example/tcp/443/wss", "https://miner.example"),
            ("/dns4/miner/tcp/8443/tls/http", "https://miner:8443"),
            ("ws://miner:2345", "http://miner:2345"),
            ("https://miner.example/a/", "https://miner.example/a"),
            ("http://one,other:http://two", "http://one"),
        ] {
            let info: ApiInfo = format!("a.b-_.c:{address}").parse().unwrap();
            assert_eq!(info.url(), format!("{base}/rpc/v0"));
            assert_eq!(info.token.expose(), "a.b-_.c");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, reason) in [
            ("", "needs both"),
            ("a.b.c", "needs both"),
            ("/ip6/::1/tcp/2345/http", "needs both"),
            ("http://miner:2345", "needs both"),
            ("a b:http://miner", "has a space"),
            ("a.b.c:miner:2345", "the address"),
            ("a.b.c:/ip4/miner/tcp/2345", "the address"),
            ("a.b.c:/ip4/10.0.0.7/udp/2345", "the address"),
            ("a.b.c:/ip4/10.0.0.7/tcp/70000", "the address"),
            ("a.b.c:http://user:password@miner", "the address"),
        ] {
            let error = text.parse::<ApiInfo>().unwrap_err().to_string();
            assert!(error.contains(reason), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_pasted_line_reads_as_the_clean_value(
            token in "[A-Za-z0-9._-]{1,200}",
            (ip, port) in any::<([u8; 4], u16)>(),
            name in "(\u{feff}?(export )?(MINER|STORAGE)_API_INFO=)?",
            quote in "[\"']?",
            end in "[ \r\n]{0,3}",
        ) {
            let clean = format!("{token}:/ip4/{}/tcp/{port}/http", IpAddr::from(ip));
            let pasted = format!("{name}{quote}{clean}{quote}{end}");
            prop_assert_eq!(pasted.parse::<ApiInfo>().unwrap(), clean.parse().unwrap());
        }

        #[test]
        fn any_text_is_refused_or_gives_an_http_url(
            text in "(t:|/ip4/|/ip6/|/dns/|/tcp/|/tls|ws://|::|1|.){0,12}",
        ) {
            if let Ok(info) = text.parse::<ApiInfo>() {
                prop_assert!(info.url().starts_with("http") && info.url.path().ends_with("/rpc/v0"));
            }
        }
    }
}
