//! The jail's name server. It answers from the allowlist alone, so no query ever leaves it.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use sealcask_manifests::HostPattern;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};

use super::Denial;
use super::allowlist::{Allowlist, Destination};

/// Names stand in as addresses from here on. They exist only inside the jail. The range is not a private one,
/// because servers that fetch pages refuse those; it belongs to a network that offers no public services.
const FIRST_STAND_IN: Ipv4Addr = Ipv4Addr::new(22, 83, 0, 1);
const MAX_NAMES: usize = 16_384;
const TTL_SECONDS: u32 = 3600;

/// The names that were looked up, each with an address of its own, by which its connections are recognised.
#[derive(Debug, Default)]
pub(super) struct Names {
    in_order: Vec<HostPattern>,
    addresses: HashMap<HostPattern, Ipv4Addr>,
    /// Whether every name resolves, so that its port is known when the user is asked.
    resolves_all: bool,
}

impl Names {
    pub(super) fn new(resolves_all: bool) -> Self {
        Self { resolves_all, ..Self::default() }
    }

    /// What a connection to `dialled`, inside the jail, is meant for.
    pub(super) fn destination(&self, dialled: SocketAddr) -> Destination {
        let address = match dialled.ip().to_canonical() {
            // Linux connects the unspecified address to loopback.
            address if address.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
            address => address,
        };
        let name = match address {
            IpAddr::V4(address) => self.in_order.get(address.to_bits().wrapping_sub(FIRST_STAND_IN.to_bits()) as usize),
            IpAddr::V6(_) => None,
        };
        Destination { host: name.cloned().unwrap_or(HostPattern::Address(address)), port: dialled.port() }
    }

    /// The reply to one DNS query, and the denial if there was one. A packet that is no query gets no reply.
    pub(super) fn answer(&mut self, query: &[u8], allowlist: &Allowlist) -> Option<(Vec<u8>, Option<Denial>)> {
        let query = Packet::parse(query).ok().filter(|query| !query.has_flags(PacketFlag::RESPONSE))?;
        let [question] = query.questions.as_slice() else { return None };
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question.clone());
        let outcome = self.look_up(&question.qname.to_string(), allowlist);
        match outcome {
            Ok(address) if question.qtype == QTYPE::TYPE(TYPE::A) => {
                let record = RData::A(address.into());
                reply.answers.push(ResourceRecord::new(question.qname.clone(), CLASS::IN, TTL_SECONDS, record));
            }
            // The name exists and has no record of that type.
            Ok(_) => {}
            Err(_) => *reply.rcode_mut() = RCODE::NameError,
        }
        Some((reply.build_bytes_vec().ok()?, outcome.err().flatten()))
    }

    /// Fails with no denial for a name that no server could connect to.
    fn look_up(&mut self, name: &str, allowlist: &Allowlist) -> Result<Ipv4Addr, Option<Denial>> {
        let host = match name.parse() {
            Ok(HostPattern::Name(name)) if name == "localhost" => return Ok(Ipv4Addr::LOCALHOST),
            Ok(HostPattern::Name(name)) if !name.ends_with(".arpa") => HostPattern::Name(name),
            _ => return Err(None),
        };
        if !self.resolves_all {
            allowlist.check_name(&host)?;
        }
        if let Some(address) = self.addresses.get(&host) {
            return Ok(*address);
        }
        if self.in_order.len() >= MAX_NAMES {
            return Err(Some(Denial::new(&host, format!("the server is past the limit of {MAX_NAMES} names"))));
        }
        let address = Ipv4Addr::from_bits(FIRST_STAND_IN.to_bits() + self.in_order.len() as u32);
        self.in_order.push(host.clone());
        self.addresses.insert(host, address);
        Ok(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use simple_dns::{Name, Question};

    fn ask(names: &mut Names, name: &str, kind: TYPE) -> (RCODE, Vec<Ipv4Addr>, Option<Denial>) {
        let mut query = Packet::new_query(7);
        query.questions.push(Question::new(Name::new_unchecked(name), kind.into(), CLASS::IN.into(), false));
        let allowlist = Allowlist::new(["*.a.test:443".parse().unwrap()]);
        let (reply, denial) = names.answer(&query.build_bytes_vec().unwrap(), &allowlist).unwrap();
        let reply = Packet::parse(&reply).unwrap();
        let address =
            |record: &ResourceRecord| if let RData::A(a) = &record.rdata { a.address.into() } else { panic!() };
        (reply.rcode(), reply.answers.iter().map(address).collect(), denial)
    }

    #[test]
    fn each_allowed_name_gets_an_address_that_leads_back_to_it() {
        let mut names = Names::default();
        let [x, y, again] = ["x.a.test", "y.a.test", "X.A.test"].map(|name| ask(&mut names, name, TYPE::A).1[0]);
        assert!(x == again && x != y && sealcask_manifests::address::is_public(x.into()));
        assert_eq!(names.destination((y.to_ipv6_mapped(), 443).into()).to_string(), "y.a.test:443");
        assert_eq!(ask(&mut names, "x.a.test", TYPE::AAAA), (RCODE::NoError, vec![], None));
    }

    #[test]
    fn any_other_name_does_not_exist() {
        let (code, addresses, denial) = ask(&mut Names::default(), "b.test", TYPE::TXT);
        assert_eq!((code, addresses, denial.unwrap().destination()), (RCODE::NameError, vec![], "b.test"));
        assert_eq!(ask(&mut Names::default(), "*.a.test", TYPE::A).0, RCODE::NameError);
    }
}
