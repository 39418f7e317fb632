//! Every command that writes, when it is killed and when the disk is full. `scripts/kills` runs these at length.

use std::path::PathBuf;

use sealcask_testkit::{Fixture, Keyring, User, advisory, compile_c, ensure_built, in_own_network, serve_folder, tool};
use serde_json::json;

use crate::support::ordeal::Ordeal;
use crate::support::registry::Registry;
use crate::support::sigstore::Instance;
use crate::support::{BINARY, isolated, key_pair, publish, sealcask, signed, unsigned};

/// What a bundle has to itself changes as soon as another is stored, named or not.
const LIST: &str = r#"listed=$($0 list --json) && echo "$listed" | grep -v own_bytes"#;

pub(crate) fn server() -> PathBuf {
    let compile = |folder: &std::path::Path| compile_c(include_str!("../python/server.c"), &folder.join("server"));
    ensure_built(BINARY, "static-server", compile).join("server")
}

fn publish_tool(user: &User, version: &str) -> String {
    let file = format!("{version}.cask");
    let tool = Fixture::new("tool").program(&server()).edit(|manifest| {
        (manifest.version, manifest.server.version) = (version.to_owned(), version.to_owned());
    });
    let digest = tool.write(&user.path(&file));
    sealcask(user, &format!("sign {file} --key release.key")).succeeds();
    digest.to_string()
}

#[test]
fn keys_signatures_and_policies_are_whole() {
    isolated(|user| {
        // A public key on its own is of no use to anybody, and `keygen` overwrites nothing.
        let pair = "if [ -e new.key ]; then grep -ce -END new.key new.pub; fi";
        Ordeal::endure(user, 5, "rm -f new.pub; exec $0 keygen new", &[pair]);
        key_pair(user, "release");
        let digest = unsigned(user, "demo.cask", |_| {});
        Ordeal::endure(
            user,
            50,
            "exec $0 sign demo.cask --key release.key",
            &["$0 verify demo.cask --key release.pub"],
        );
        let policy = ["$0 trust list --json"];
        Ordeal::endure(user, 40, "exec $0 trust add release.pub", &policy);
        Ordeal::endure(user, 50, &format!("exec $0 trust revoke {digest}"), &policy);
        Ordeal::endure(user, 50, "exec $0 trust remove release.pub", &policy);
        Ordeal::endure(user, 40, "exec $0 init npm:a", &["cat sealcask.toml"]);
        Ordeal::endure(user, 10, "exec $0 man -o man1", &["cksum man1/sealcask.1", "cksum man1/sealcask-man.1"]);
    });
}

#[test]
fn what_is_pushed_pulled_installed_and_removed_is_whole() {
    isolated(|user| {
        let registry = Registry::start();
        signed(user, "demo.cask", |_| {});
        sealcask(user, "trust add release.pub").succeeds();
        // The registry is not put back between runs, so each start from scratch takes a new repository.
        let url = registry.url("r$(readlink ../sealcask/round):1");
        let round = "mkdir -p ../sealcask; [ -L ../sealcask/round ] || ln -s $$ ../sealcask/round";
        let pushed = format!("{round}; $0 verify {url} > /dev/null");
        Ordeal::endure(user, 30, &format!("{round}; exec $0 push demo.cask {url}"), &[&pushed]);
        let url = registry.url("demo:1");
        sealcask(user, &format!("push demo.cask {url}")).succeeds();
        Ordeal::endure(user, 60, &format!("exec $0 pull {url} -o pulled.cask"), &["cksum pulled.cask"]);
        let installed = [LIST, "$0 verify demo"];
        Ordeal::endure(user, 60, &format!("exec $0 install {url}"), &installed);
        for (share, version) in [(60, "2.0.0"), (20, "3.0.0")] {
            signed(user, "next.cask", |it| (it.version, it.server.version) = (version.to_owned(), version.to_owned()));
            Ordeal::endure(user, share, "exec $0 install next.cask", &installed);
        }
        let bundles = "ls ../sealcask/store/v1/bundles/*/signatures";
        Ordeal::endure(user, 60, "unset SEALCASK_CACHE; exec $0 gc", &["$0 verify demo", bundles]);
        Ordeal::endure(user, 60, "exec $0 remove demo --purge", &installed);
    });
}

#[test]
fn configs_pins_approvals_and_the_audit_log_are_whole() {
    isolated(|user| {
        key_pair(user, "release");
        let first = publish_tool(user, "1.0.0");
        publish_tool(user, "2.0.0");
        sealcask(user, "trust add release.pub").succeeds();
        sealcask(user, "install 1.0.0.cask").succeeds();
        let unapproved = "$0 approve tool --dry-run --ephemeral";
        Ordeal::endure(user, 20, "exec $0 approve tool --yes", &[unapproved, "$0 audit verify > /dev/null"]);
        Ordeal::endure(user, 20, "exec $0 allow tool --net a.test:443", &["$0 allow --list --json"]);
        Ordeal::endure(user, 20, "exec $0 allow tool --withdraw", &["$0 allow --list --json"]);
        // On a full disk the call is made, and the log says what it lacks.
        let called = r#"$0 audit verify > /dev/null && $0 audit show --json | grep -qE '"(call|gap)"'"#;
        Ordeal::endure(user, 20, "exec $0 call tool run", &[called, "$0 audit verify > /dev/null"]);

        let gateway = user.write("gateway.toml", format!("[servers.tool]\nbundle = 'tool@{first}'\n"));
        let entry = |args| json!({"command": BINARY, "args": args});
        let servers = json!({"one": entry(json!(["run", "tool"])), "many": entry(json!(["gateway", gateway]))});
        user.write("client.json", json!({"mcpServers": servers}).to_string());
        let pins = ["cat client.json", "cat gateway.toml", LIST];
        Ordeal::endure(user, 40, "exec $0 adopt --yes client.json", &pins);
        sealcask(user, "install 2.0.0.cask").succeeds();
        Ordeal::endure(user, 30, "exec $0 update --yes", &pins);
        Ordeal::endure(user, 40, "exec $0 rollback tool", &pins);
        Ordeal::endure(user, 33, "exec $0 adopt --undo client.json", &pins);
    });
}

#[test]
fn a_secret_is_never_lost_on_its_way_to_the_keyring_or_back() {
    const VALUE: &str = "a-secret-word";
    isolated(|user| {
        let keyring = Keyring::start();
        let (name, address) = keyring.variable();
        let on_bus = |line: &str| format!("export {name}='{address}'; {line}");
        let lookup = format!("{} lookup service sealcask key", tool("secret-tool").display());
        let (set_old, set_new) = ["old", "new"]
            .map(|value| on_bus(&format!("exec $0 secret set one < {}", user.write(value, value).display())))
            .into();
        let one = on_bus(&format!("{lookup} one"));
        Ordeal::endure_with_reset(user, 10, &on_bus("$0 secret remove one; true"), &set_old, &[&one]);
        Ordeal::endure_with_reset(user, 10, &set_old, &set_new, &[&one]);

        key_pair(user, "release");
        publish_tool(user, "1.0.0");
        for line in ["trust add release.pub", "install 1.0.0.cask", "approve tool --yes"] {
            sealcask(user, line).succeeds();
        }
        let entry =
            json!({"command": BINARY, "args": ["run", "tool", "--secret-env", "TOKEN"], "env": {"TOKEN": VALUE}});
        user.write("client.json", json!({"mcpServers": {"one": entry}}).to_string());
        sealcask(user, "adopt --yes client.json").succeeds();
        // A second try takes a key of its own, so the value is looked at and not the key.
        let key = r#"key=$(grep -o 'keyring:[^"]*' client.json | cut -d: -f2)"#;
        let value = on_bus(&format!("{key}; grep -c {VALUE} client.json || {lookup} $key"));
        let copies = format!("grep -rq {VALUE} ../sealcask");
        let moving = on_bus("exec $0 adopt --yes --move-secrets client.json");
        Ordeal::endure(user, 20, &moving, &[&value, &copies]);
        let keep = on_bus(&format!("{key}; printf {VALUE} | $0 secret set $key"));
        Ordeal::endure_with_reset(user, 20, &keep, &on_bus("exec $0 adopt --undo client.json"), &[&value]);
    });
}

#[test]
fn a_sync_is_all_or_nothing() {
    isolated(|user| {
        let registry = Registry::start();
        let digests =
            ["a", "b", "c"].map(|name| signed(user, &format!("{name}.cask"), |it| it.name = name.parse().unwrap()));
        sealcask(user, "trust add release.pub").succeeds();
        Ordeal::endure(user, 10, "exec $0 trust add release.pub --fleet --label ops", &["$0 trust list --json"]);
        let table = |name: &str| format!("[servers.{name}]\nbundle = '{name}.cask'\n");
        user.write("1.toml", format!("version = 1\nserial = 1\n{}{}", table("a"), table("b")));
        user.write(
            "2.toml",
            format!("version = 1\nserial = 2\n{}{}[revoked]\ndigests = ['{}']", table("b"), table("c"), digests[1]),
        );
        // One look, so that no part can be ahead of another.
        let all = format!("({LIST}); for name in a b c; do $0 verify $name; done; $0 status --json | grep serial");
        for file in ["1.toml", "2.toml"] {
            Ordeal::endure(user, 30, &format!("exec $0 sync {file}"), &[&all]);
        }
        user.write("3.toml", "version = 1\nserial = 3");
        let url = registry.url("r$(readlink ../sealcask/round):1");
        let round = "[ -L ../sealcask/round ] || ln -s $$ ../sealcask/round";
        let pushed = format!("{round}; $0 sync --check {url}");
        Ordeal::endure(user, 10, &format!("{round}; exec $0 push 3.toml {url}"), &[&pushed]);
    });
}

#[test]
fn published_servers_advisories_and_the_trusted_root_arrive_whole() {
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("demo:1");
        publish(user, &url);
        sealcask(user, "trust add release.pub").succeeds();
        let add = format!("export HOME=$PWD; exec $0 add {url} --yes --client cursor");
        Ordeal::endure(user, 10, &add, &[LIST, "cat .cursor/mcp.json"]);

        user.write("osv/npm/all.zip", crate::scanning::zipped(&[advisory("A", "npm:a", &["1"])]));
        let mirror = format!("SEALCASK_ADVISORIES=http://127.0.0.1:{}/osv", serve_folder(user.path("")));
        let update = format!("export SEALCASK_CACHE=../sealcask/cache {mirror}; exec $0 scan --update");
        Ordeal::endure(user, 10, &update, &["cksum ../sealcask/cache/advisories/*/npm.zip"]);

        let refresh = crate::provenance::refresh(user, &Instance::new("ours").trusted_root());
        let words = Vec::from_iter(refresh.get_args().map(|word| word.to_str().unwrap())).join(" ");
        Ordeal::endure(user, 10, &format!("exec $0 {words}"), &["cksum ../sealcask/config/trusted_root.json"]);
    });
}

#[test]
fn what_is_sealed_is_whole() {
    let user = User::sealing(BINARY);
    let write_server = |tail: &[u8]| user.write("tool", [&std::fs::read(server()).unwrap(), tail].concat());
    write_server(b"");
    // This fills the cache of downloads while there is a network.
    user.sealcask(&["add", "binary:tool", "--name", "warm", "--before", "2026-12-01"]).succeeds();
    in_own_network(|| {
        user.sealcask(&["remove", "warm", "--purge"]).succeeds();
        user.sealcask(&["init", "binary:tool", "--before", "2026-12-01"]).succeeds();
        Ordeal::endure(&user, 3, "exec $0 lock", &["$0 lock --check"]);
        Ordeal::endure(&user, 3, "exec $0 build", &["cksum tool.cask"]);
        let sealed = "$0 verify tool > /dev/null && $0 inspect tool --files | grep /cask/app/";
        Ordeal::endure(&user, 3, "exec $0 add binary:tool --before 2026-12-01", &[sealed]);
        write_server(b"more");
        Ordeal::endure(&user, 3, "exec $0 update tool --yes", &[sealed]);
    });
}
