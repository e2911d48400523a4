use rustix::process::{Pid, Signal, kill_process};

use crate::{User, eventually, is_alive};

#[test]
fn a_signal_leaves_no_child_or_grandchild() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let Some(user) = User::with_test_servers(&["a"]) else { return };
        let mut agent = user.command(&["call", "hang"]).spawn().unwrap();
        eventually(|| user.read("a/grandchild").ends_with('\n'));
        assert!(is_alive(&user.read("a/grandchild")));
        kill_process(Pid::from_child(&agent), signal).unwrap();
        assert_eq!(agent.wait().unwrap().code(), Some(130));
        eventually(|| !is_alive(&user.read("a/starts")) && !is_alive(&user.read("a/grandchild")));
    }
}

#[test]
fn a_signal_ends_a_server_that_is_still_starting() {
    let user = User::new();
    let mut agent = user.command(&["tools", "--server", "s=sh -c 'sleep 60 & echo $! > pid; wait'"]).spawn().unwrap();
    eventually(|| user.read("project/pid").ends_with('\n'));
    kill_process(Pid::from_child(&agent), Signal::TERM).unwrap();
    assert_eq!(agent.wait().unwrap().code(), Some(130));
    eventually(|| !is_alive(&user.read("project/pid")));
}
