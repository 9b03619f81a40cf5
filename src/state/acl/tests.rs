use super::*;

fn acl(settings: &Settings) -> Acl {
    let commands = [
        ("get", "read"),
        ("select", "fast"),
        ("config", "slow"),
        ("config|get", "admin"),
        ("config|set", "admin"),
    ];
    let facts = commands.map(|(name, category)| CommandFacts { name, categories: vec![category] });
    Acl::new(settings, Catalog(facts.into())).unwrap()
}

/// Its line, and which commands it may run.
fn portrait(acl: &Acl) -> (String, Vec<bool>) {
    let user = acl.user(b"u").unwrap();
    let runs = |command| {
        let first_argument = Some(&b"0"[..]);
        user.check(&Demand { command: Some(command), first_argument, targets: [].into() }).is_ok()
    };
    (user.describe().escape_ascii().to_string(), acl.catalog.names().map(runs).collect())
}

#[test]
fn whatever_rules_are_accepted_read_back_from_the_file() {
    let rules = "on|off|nopass|>a b|reset|~*|%R~*|%W~*|%R|~a)|~\u{e9}\"|~a b|~\n|&*|&x|resetkeys|\
        resetchannels|+@all|-@all|+@admin|-@slow|+get|-get|+select/0|+select/a b|+select/)|-select|\
        +config|-config/set|+config/get|+cluster/meet|(|)|(+get|~b)|(~a) +get)|('~a\"')|()";
    let rules: Vec<_> = rules.split('|').map(|rule| rule.replace('/', "|")).collect();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("users.acl");
    std::fs::write(&path, "").unwrap();
    let mut settings = Settings::default();
    settings.aclfile = Some(path);
    let acl = acl(&settings);
    let mut random = fastrand::Rng::with_seed(1);
    acl.set_user(b"u", &[]).unwrap();
    for _ in 0..100 {
        for _ in 0..12 {
            let words = [(); 2].map(|()| random.choice(&rules).unwrap().as_bytes());
            acl.set_user(b"u", &words).ok();
        }
        let before = portrait(&acl);
        acl.save().unwrap();
        assert_eq!(acl.load().map(|()| portrait(&acl)), Ok(before));
    }
}

#[test]
fn the_log_groups_repeats_for_a_minute_and_stays_bounded() {
    let log = Log::new(3);
    for (key, time) in [("a", 0), ("b", 1), ("c", 2), ("b", 3), ("c", 70_000)] {
        log.record(Incident::new(Reason::Key, "lua", key.as_bytes(), b"u"), String::new(), time);
    }
    let entries: Vec<_> = log.latest(9).iter().map(|it| (it.id, it.count, it.updated)).collect();
    assert_eq!(entries, [(3, 1, 70_000), (1, 2, 3), (2, 1, 2)]);
    assert_eq!(log.total(Reason::Key), 5);
}
