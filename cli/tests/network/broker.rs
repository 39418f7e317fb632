//! Secrets that are bound to their hosts.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use sealcask_testkit::{Run, User};
use serde_json::{Value, json};

use crate::callers::{Caller, from_hex, with_node_caller, with_python_caller};
use crate::far_ends::{api_server, https_server, redis_server};

pub(crate) const TOKEN: &str = "ghp_R3alT0kenVa1ueThatStaysOutside4567xy";
const BOUND: &str = "--net api.test:443 --secret-env TOKEN --secret-host TOKEN=api.test:443";
const REMEDY: &str = "--secret-host TOKEN=none";

fn start(user: &User, more: &str) -> Caller {
    Caller::start(user, &format!("{BOUND} --ca-file ca.pem {more}"), &[("TOKEN", TOKEN)])
}

fn requests(user: &User) -> Vec<Value> {
    user.read("requests.log").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn fetch(url: &str, more: &str) -> String {
    format!(
        "const T = process.env.TOKEN, reply = await fetch(`{url}`, {{ headers: {{ authorization: `Bearer ${{T}}` }}, {more} }});
         return `${{reply.status}} ${{reply.headers.get('x-echo')}} ${{await reply.text()}}`"
    )
}

#[test]
fn the_host_gets_the_real_value_and_the_jail_only_a_stand_in() {
    with_node_caller(|user| {
        let _api = api_server(user);
        user.write("key.txt", format!("\u{feff}{TOKEN}\r\n"));
        let mut caller =
            start(user, &format!("--secret KEY=key.txt --secret-host KEY=api.test:443 -- --token={TOKEN}"));
        let stand_in = caller.code("return process.env.TOKEN");
        assert!(stand_in != TOKEN && stand_in.starts_with("ghp_") && stand_in.len() == TOKEN.len());
        let everything =
            "return JSON.stringify([process.env, process.argv]) + require('fs').readFileSync(process.env.KEY_FILE)";
        let everything = caller.code(everything);
        assert!(!everything.contains(&TOKEN[4..]) && everything.matches(&stand_in).count() == 3, "{everything}");
        assert!(!caller.call("environment", json!({})).contains(&stand_in));

        for _ in 0..3 {
            let echo = format!("Bearer {stand_in} /?key={stand_in}");
            assert_eq!(caller.code(&fetch("https://api.test/?key=${T}", "")), format!("200 {echo} {echo}"));
        }
        let seen = requests(user);
        assert!(
            seen.iter()
                .all(|it| it["url"] == format!("/?key={TOKEN}") && it["headers"]["accept-encoding"] == "identity")
        );
        assert_eq!(seen[0]["headers"]["authorization"], format!("Bearer {TOKEN}"));
        assert!(seen[0]["port"] == seen[2]["port"] || seen[0]["port"] == seen[1]["port"], "no keep-alive: {seen:?}");
        caller.finish().succeeds().never_shows(TOKEN);
        let mut again = start(user, "--secret KEY=key.txt --secret-host KEY=api.test:443");
        assert_eq!(again.code("return process.env.TOKEN"), stand_in);
    });
}

#[test]
fn streams_websockets_and_http2_pass() {
    with_node_caller(|user| {
        let _api = api_server(user);
        let mut caller = start(user, "--net localhost:8080 --secret-host TOKEN=localhost:8080");
        let stand_in = caller.code("return process.env.TOKEN");
        let events =
            "const body = (await fetch('https://api.test/events')).body.getReader(), first = await body.read();
                      await fetch('https://api.test/release'); return Buffer.from(first.value)";
        assert_eq!(caller.code(events), "data: first\n\n");
        let socket =
            "const socket = new WebSocket(`wss://api.test/?t=${process.env.TOKEN}`); await once(socket, 'open');
                      socket.send('go'); return (await once(socket, 'message'))[0].data";
        assert_eq!(caller.code(socket), format!("/?t={stand_in}"));
        let http2 = "const session = require('http2').connect('https://api.test');
                     const get = async () => (await session.request({ authorization: process.env.TOKEN }).toArray()).join('');
                     return Promise.all([get(), get()])";
        assert_eq!(caller.code(http2), format!("{stand_in} /,{stand_in} /"));
        assert!(caller.code(&fetch("http://127.0.0.1:8080/", "")).ends_with(&format!("Bearer {stand_in} /")));
        let seen = requests(user);
        assert!(seen[2..].iter().all(|request| request.to_string().contains(TOKEN)), "{seen:?}");
        assert_eq!((seen.len(), &seen[3]["httpVersion"]), (6, &json!("2.0")));
    });
}

#[test]
fn the_real_value_goes_nowhere_else_and_the_call_says_so() {
    with_node_caller(|user| {
        let _servers = (api_server(user), redis_server(user));
        let more = "--net other.test:443 --net db.test:6379 --net api.test:8080 --secret-host TOKEN=db.test:6379 \
                    --secret-host TOKEN=api.test:8080";
        let mut caller = start(user, more);
        let under_host = "const options = { servername: 'api.test', headers: { host: 'other.test', authorization: process.env.TOKEN } };
                          return (await once(require('https').get('https://api.test/', options), 'response'))[0].statusCode";
        let redis = "await new (require('ioredis'))({ host: 'db.test', password: process.env.TOKEN }).ping(); return 0";
        for (code, expected) in [
            (
                "await fetch('https://api.test/', { method: 'POST', body: `t=${process.env.TOKEN}` })",
                "in the body of a request",
            ),
            ("await fetch(`https://api.test/bot${process.env.TOKEN}`)", "in the path of a request"),
            (&fetch("https://other.test/refuse", ""), "or with another host"),
            ("return (await fetch('https://api.test/refuse')).status + ' bad signature'", "used for signing"),
            (&fetch("http://api.test:8080/", ""), "without TLS"),
            (redis, "is not HTTP"),
        ] {
            let said = caller.call("run", json!({ "text": code }));
            assert!(said.contains(expected) && said.contains(REMEDY), "{code}: {said}");
        }
        assert!(caller.code(under_host).starts_with("421sealcask: a request to api.test:443 is refused"));
        assert!(requests(user).len() == 5 && !user.read("requests.log").contains(TOKEN));

        assert!(!caller.call("run", json!({"text": fetch("https://api.test/refuse", "")})).contains("sealcask"));
        assert!(caller.code(&fetch("https://api.test/gzip", "")).starts_with("502 null sealcask:"));
    });
}

#[test]
fn a_host_is_checked_as_a_client_would_check_it() {
    with_node_caller(|user| {
        let _https = https_server(user);
        let get =
            |grants: &str, url| Caller::start(user, grants, &[("TOKEN", TOKEN)]).call("fetch", json!({ "url": url }));
        assert!(get(BOUND, "https://api.test/").contains("`--ca-file`"));
        assert!(get(&format!("{BOUND} --ca-file ca.pem"), "https://api.test/").contains("s_server"));
        let by_variable = format!("{BOUND} --env NODE_EXTRA_CA_CERTS={}", user.path("ca.pem").display());
        assert!(get(&by_variable, "https://api.test/").contains("s_server"));
        let said = get(&format!("{} --ca-file ca.pem", BOUND.replace("api.", "db.")), "https://db.test/");
        assert!(said.contains("not valid for name"), "{said}");
    });
}

#[test]
fn python_trusts_the_broker_and_its_basic_login_is_replaced() {
    with_python_caller(|user| {
        let _api = api_server(user);
        let echo = from_hex(&start(user, "").call("fetch", json!({"url": "https://api.test/", "as_user": "me"})));
        let real = BASE64_STANDARD.encode(format!("me:{TOKEN}"));
        assert_eq!(requests(user)[0]["headers"]["authorization"], format!("Basic {real}"));
        let login = String::from_utf8(BASE64_STANDARD.decode(echo.split(' ').nth(1).unwrap()).unwrap()).unwrap();
        assert!(login.starts_with("me:ghp_") && !login.contains(&TOKEN[4..12]), "{login}");
    });
}

#[test]
fn a_binding_that_would_not_hold_is_refused() {
    with_node_caller(|user| {
        user.write("project/token", TOKEN);
        let run = |flags: &str, value| user.command(format!("run caller {flags}").split(' ')).env("TOKEN", value).run();
        run("--secret-env TOKEN --secret-host TOKN=api.test:443", TOKEN).exits(2).says("no secret of this launch");
        run(&format!("--secret-env TOKEN --secret-host TOKEN={TOKEN}"), TOKEN).exits(2).never_shows(TOKEN);
        run("--secret-env TOKEN --secret-host TOKEN=public", TOKEN).exits(2);
        run(BOUND, "hunter2").exits(2).says(REMEDY).never_shows("hunter2");
        run(&format!("{BOUND} --secret TOKEN=project/token --read project"), TOKEN).exits(113).says("shows the server");
        run(&format!("{BOUND} --explain"), TOKEN).succeeds().prints("bound    TOKEN=api.test:443").never_shows(TOKEN);

        let config = user.sealcask_home().join("config");
        Command::new("cp").arg("-aH").arg(&config).arg(user.path("own")).run().succeeds();
        std::fs::remove_file(&config).and_then(|()| std::fs::rename(user.path("own"), &config)).unwrap();
        let policy = std::fs::read_to_string(config.join("policy.toml")).unwrap();
        std::fs::write(config.join("policy.toml"), policy + "[ceiling]\nunbound_secrets = ['PG*']\nlisten = [7000]\n")
            .unwrap();
        run(&format!("{BOUND} --listen 7000 --explain"), TOKEN).succeeds();
        run("--secret-env TOKEN", TOKEN).exits(113).says("unbound_secrets");
        run("--listen 7001", TOKEN).exits(113).says("listen = [7000]");
    });
}
