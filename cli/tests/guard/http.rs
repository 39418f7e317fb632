//! `sealcask serve`, by raw requests.

use reqwest::Method;
use serde_json::json;

use crate::http_rig::{ANN, BOB, Served, Visitor, messages, reply, request, status};
use crate::rig::{self, error, eventually, records, text};

#[test]
fn only_a_token_and_a_known_origin_get_in() {
    let user = rig::user();
    user.sealcask(&["serve", "moody", "--address", "0.0.0.0:0"]).exits(2).says("--token-file");
    let served = Served::with_tokens(&user, "moody --origin https://chat.example.com");
    let ping = |token| served.visitor(token).post(request("ping", json!({})));
    for token in ["", "token-of-eve-0123456789"] {
        let response = ping(token).send().unwrap();
        assert_eq!(
            (response.status().as_u16(), &response.headers()["www-authenticate"]),
            (401, &"Bearer".parse().unwrap())
        );
    }
    for (origin, expected) in
        [("https://evil.test", 403), ("http://localhost:1", 403), ("null", 403), ("https://chat.example.com", 400)]
    {
        assert_eq!(status(ping(ANN).header("origin", origin)), expected, "{origin}");
    }
    assert_eq!(served.health().status(), 200);
    assert!(records(&user, "launch").is_empty());

    let ann = served.visitor(ANN).greeted();
    let bob = served.visitor(BOB).greeted();
    user.write("tokens", format!("bob {BOB}\n"));
    eventually(|| records(&user, "exit").len() == 1);
    assert_eq!([ann, bob].map(|it| status(it.calling("weather", json!({})))), [401, 200]);
    user.write("tokens", "# nobody");
    eventually(|| records(&user, "exit").len() == 2);

    let open = Served::start(&user, "moody --warm 0");
    assert_eq!(status(open.visitor("").greeting().header("host", "rebound.test")), 403);
}

#[test]
fn no_caller_can_widen_a_grant_or_read_the_tokens() {
    let user = rig::user();
    user.write("private/tokens", ANN);
    user.write("gateway.toml", "[servers.moody]\ninstance = 'kept'");
    user.write("asking.toml", "[servers.moody]\nask = true");
    for (words, code, why) in [
        ("moody --ask", 2, "would let a caller choose"),
        ("moody --roots read", 2, "would let a caller choose"),
        ("moody --secret A=/dev/stdin", 2, "comes from a pipe"),
        ("asking.toml", 2, "what you allowed for yourself"),
        ("gateway.toml", 2, "its own empty home"),
        ("gateway.toml --read private", 2, "in its file"),
        ("moody --token-file private/tokens --read private", 113, "shows the server the token file"),
    ] {
        user.sealcask(&Vec::from_iter(format!("serve --address 127.0.0.1:0 {words}").split(' '))).exits(code).says(why);
    }
}

#[test]
fn each_session_and_each_holder_has_a_jail_and_an_empty_home_of_its_own() {
    let user = rig::user();
    let served = Served::with_tokens(&user, "moody --warm 1");
    eventually(|| records(&user, "launch").len() == 1);
    let visitors =
        [served.visitor(ANN).greeted(), served.visitor(ANN).greeted(), served.visitor(ANN), served.visitor(BOB)];
    let mut lives = Vec::new();
    for visitor in &visitors {
        let before = visitor.state();
        visitor.call("remember", json!({}));
        let after = visitor.state();
        assert_eq!(
            (&before["home"], &after["home"], &after["life"]),
            (&json!([]), &json!(["memory"]), &before["life"])
        );
        assert!(!lives.contains(&before["life"]));
        lives.push(before["life"].clone());
    }
    let mut thief = visitors[0].clone();
    thief.token = BOB;
    assert_eq!((status(thief.calling("state", json!({}))), status(thief.request(Method::DELETE))), (404, 404));
    assert_eq!(
        (status(visitors[0].request(Method::DELETE)), status(visitors[0].calling("state", json!({})))),
        (200, 404)
    );
    eventually(|| records(&user, "exit").len() == 1);
    let calls = records(&user, "call");
    assert_eq!([&calls[0]["caller"], &calls[0]["client"], &calls[calls.len() - 1]["caller"]], ["ann", "raw", "bob"]);
    user.sealcask(&["audit", "show", "--json"]).succeeds().never_shows(ANN);
}

#[test]
fn a_session_follows_the_transport_of_the_revisions_with_a_handshake() {
    let user = rig::user();
    let served = Served::with_tokens(&user, "moody");
    let ann = served.visitor(ANN).greeted();
    let weather = request("tools/call", json!({"name": "weather"}));
    assert_eq!(text(&reply(ann.post(format!("{weather:#}\r\n")).send().unwrap())), "sunny");
    let mut second = weather.clone();
    second["id"] = json!("two");
    assert_eq!(reply(ann.post(json!([weather, second])).send().unwrap()).as_array().unwrap().len(), 2);
    for (request, expected) in [
        (ann.post(json!([weather])).header("mcp-protocol-version", "2025-06-18"), 400),
        (ann.post(json!([weather, weather])), 400),
        (ann.post(&weather).header("mcp-protocol-version", "1999-01-01"), 400),
        (ann.post(format!("{weather}\n{second}")), 400),
        (ann.post(""), 400),
        (ann.request(Method::POST).header("content-type", "text/plain").body(weather.to_string()), 415),
        (ann.request(Method::PUT), 405),
        (served.visitor(ANN).request(Method::GET), 405),
    ] {
        assert_eq!(status(request), expected);
    }
    let mut general = messages(ann.request(Method::GET).send().unwrap());
    assert_eq!(text(&ann.call("change", json!({}))), "changed");
    assert_eq!(general.next().unwrap()["method"], "notifications/tools/list_changed");
    let streamed = Vec::from_iter(messages(ann.calling("slow", json!({"ms": 1, "beats": 3})).send().unwrap()));
    assert_eq!((streamed.len(), text(&streamed[3])), (4, "late"));

    let open = ann.calling("slow", json!({"ms": 600_000})).send().unwrap();
    ann.post(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}))
        .send()
        .unwrap();
    assert_eq!(messages(open).count(), 1, "its progress, and no reply");
    assert!(error(&ann.call("crash", json!({}))).contains("exited with status 7"));
    assert!(general.next().is_none() && status(ann.post(&weather)) == 404);
}

#[test]
fn without_sessions_equal_ids_do_not_cross_and_a_closed_response_cancels() {
    let user = rig::user();
    let served = Served::with_tokens(&user, "moody");
    let ann = served.visitor(ANN);
    let mut open = messages(ann.calling("slow", json!({"ms": 600_000, "mark": "first"})).send().unwrap());
    let other = Vec::from_iter(messages(ann.calling("slow", json!({"ms": 1, "mark": "second"})).send().unwrap()));
    assert_eq!(
        [&other[0]["params"]["mark"], &other[0]["params"]["progressToken"], &other[1]["id"]],
        [&json!("second"), &json!(1), &json!(1)]
    );
    assert_eq!(open.next().unwrap()["params"]["mark"], "first");
    drop(open);
    eventually(|| ann.state()["cancelled"] != json!([]));

    let refused = |revision: &str, stated: &str, method: &str, header: &str| {
        let post = ann.post(request(method, json!({"_meta": {"io.modelcontextprotocol/protocolVersion": revision}})));
        let response = post.header("mcp-protocol-version", stated).header("mcp-method", header).send().unwrap();
        (response.status().as_u16(), reply(response)["error"]["code"].as_i64().unwrap())
    };
    assert_eq!(refused("2026-07-28", "2026-07-28", "tools/list", "ping"), (400, -32020));
    assert_eq!(refused("2026-07-28", "2025-11-25", "tools/list", "tools/list"), (400, -32020));
    assert_eq!(refused("2099-01-01", "2099-01-01", "tools/list", "tools/list"), (400, -32022));
    assert_eq!(refused("2026-07-28", "2026-07-28", "no/such", "no/such"), (404, -32601));
}

#[test]
fn sessions_idle_time_bodies_and_the_rate_have_limits() {
    let user = rig::user();
    let served = Served::with_tokens(&user, "moody --max-sessions 1 --idle 1s --max-body 1KiB --rate 2");
    let ann = served.visitor(ANN).greeted();
    let open = ann.calling("slow", json!({"ms": 2500})).send().unwrap();
    assert_eq!(status(served.visitor(BOB).greeting()), 503);
    assert_eq!(text(&reply(open)), "late", "a call is not idleness");
    eventually(|| records(&user, "exit").len() == 1);
    assert_eq!(status(ann.calling("weather", json!({}))), 404);
    assert_eq!(status(ann.calling("echo", json!({"text": "x".repeat(1024)}))), 413);
    assert!((0..1000).any(|_| status(ann.post("")) == 429));
    served.visitor(BOB).greeted();
}

#[test]
fn term_lets_open_calls_finish_and_a_revocation_does_not() {
    let user = rig::user();
    let slow = |visitor: Visitor<'_>, ms: u32| visitor.greeted().calling("slow", json!({"ms": ms})).send().unwrap();
    let served = Served::with_tokens(&user, "moody --drain 5s");
    let [endless, brief] = [600_000, 1500].map(|ms| slow(served.visitor(ANN), ms));
    served.terminate();
    eventually(|| served.health().status() == 503);
    assert_eq!(status(served.visitor(BOB).greeting()), 503);
    assert_eq!(text(&reply(brief)), "late");
    assert!(error(&reply(endless)).contains("shut down"));
    served.wait().succeeds();
    assert_eq!(records(&user, "exit").len(), 2);

    let served = Served::with_tokens(&user, "moody");
    let open = slow(served.visitor(ANN), 600_000);
    rig::revoke(&user);
    assert!(error(&reply(open)).contains("revoked package"));
    served.wait().exits(113);
}

#[test]
fn no_spare_is_handed_out_while_a_policy_is_half_written() {
    let user = rig::user();
    let served = Served::with_tokens(&user, "moody --warm 1");
    let known = served.visitor(ANN).greeted();
    eventually(|| records(&user, "launch").len() == 2);
    let policy = user.sealcask_home().join("config/policy.toml");
    let whole = std::fs::read_to_string(&policy).unwrap();
    std::fs::write(&policy, format!("{whole}\n[revoked]\npackages = ['npm:mo")).unwrap();
    let refused = served.visitor(BOB).greeting().send().unwrap();
    assert_eq!(refused.status(), 503);
    assert!(error(&reply(refused)).contains("policy"));
    assert_eq!(text(&reply(known.calling("slow", json!({"ms": 1})).send().unwrap())), "late");
    std::fs::write(&policy, whole).unwrap();
    assert_eq!(status(served.visitor(BOB).greeting()), 200);
}

#[test]
fn a_kill_leaves_no_jail_and_a_whole_log() {
    let user = rig::user();
    let served = Served::with_tokens(&user, "moody --warm 1");
    let _open = served.visitor(ANN).greeted().calling("slow", json!({"ms": 600_000})).send().unwrap();
    let running = || user.sealcask(&["status", "--json"]).succeeds().json()["running"].as_array().unwrap().clone();
    eventually(|| running().len() == 2);
    let jails = Vec::from_iter(running().iter().map(|server| format!("/proc/{}/status", server["jail_pid"])));
    let lives = |jail: &String| std::fs::read_to_string(jail).is_ok_and(|status| !status.contains("zombie"));
    assert!(jails.iter().all(lives));
    drop(served);
    eventually(|| !jails.iter().any(lives));
    user.sealcask(&["audit", "verify"]).succeeds();
}

#[test]
fn a_server_that_cannot_start_is_an_error_that_says_why() {
    let user = rig::user();
    let served = Served::with_tokens(&user, "moody -- fails");
    let response = served.visitor(ANN).greeting().send().unwrap();
    assert!(response.status() == 503 && !response.headers().contains_key("mcp-session-id"));
    assert!(error(&reply(response)).contains("exited with status 1"));
}

#[test]
fn each_session_of_a_gateway_has_its_own_servers_and_routes() {
    let user = rig::user();
    crate::gateway::write_file(&user, "");
    let served = Served::with_tokens(&user, "gateway.toml --idle 2s");
    let (ann, bob) = (served.visitor(ANN).greeted(), served.visitor(BOB));
    ann.call("files__remember", json!({}));
    assert!(error(&ann.call("moody__weather", json!({}))).contains("no route"));
    assert!(text(&bob.call("files__state", json!({}))).contains(r#""home":[]"#));
    assert_eq!(rig::recorded(&user, "launch", "caller"), ["ann", "bob"]);
    eventually(|| records(&user, "exit").len() == 2);
    assert!(
        error(&bob.call("moody__weather", json!({}))).contains("no route"),
        "Bob's client has noticed no new session"
    );
}

#[test]
fn one_token_cannot_keep_the_others_out() {
    let user = rig::user();
    user.write("gateway.toml", "[servers.moody]");
    let served = Served::with_tokens(&user, "gateway.toml --max-sessions 2");
    let anns = [(); 2].map(|()| served.visitor(ANN).greeted());
    assert_eq!([ANN, BOB, BOB].map(|token| status(served.visitor(token).greeting())), [503, 200, 503]);
    assert_eq!(anns.map(|ann| status(ann.post(request("ping", json!({}))))), [404, 200]);
}

#[test]
fn a_later_sync_neither_lifts_the_fleets_bans_nor_shows_the_tokens() {
    let user = rig::user();
    let digest = user.sealcask(&["inspect", "moody", "--json"]).succeeds().json()["digest"].take();
    let sync = |serial: u32, keys: Option<&str>| {
        let table = keys.map(|keys| format!("[servers.moody]\nbundle = 'moody@{}'\n{keys}", digest.as_str().unwrap()));
        user.write("fleet.toml", format!("version = 1\nserial = {serial}\n{}", table.unwrap_or_default()));
        user.sealcask(&["sync", "fleet.toml"]).succeeds();
    };
    sync(1, Some("deny_tools = ['weather']"));
    let served = Served::with_tokens(&user, "moody");
    sync(2, Some("read = ['.']"));
    assert!(error(&served.visitor(ANN).call("weather", json!({}))).contains("the token file"));
    sync(3, None);
    assert!(error(&served.visitor(ANN).call("weather", json!({}))).contains("denied"));
}
