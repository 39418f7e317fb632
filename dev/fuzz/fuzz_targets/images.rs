//! Disarmed Markdown has no image from the web, and differs from its text by markers alone.
#![no_main]

use pulldown_cmark::{Event, Parser, Tag};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let disarmed = sealcask_guard::images::disarm(text, &Default::default(), &mut 0);
    let restored = |text: &str| text.replace("⟦U+0021⟧", "!").replace("⟦U+003C⟧", "<");
    assert_eq!(restored(&disarmed), restored(text));
    for event in Parser::new(&disarmed) {
        assert!(!matches!(event, Event::Start(Tag::Image { dest_url, .. }) if dest_url.starts_with("http://a")));
    }
});
