//! Adds up squares on threads and asks a child to repeat the total. With an argument, overflows its stack.
use std::{env, process::Command, thread};

fn descend(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { descend(depth + 1) + 1 }
}

fn main() {
    if env::args().len() > 1 {
        descend(0);
    }
    let threads: Vec<_> = (1..=10u64).map(|number| thread::spawn(move || number * number)).collect();
    let total: u64 = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
    let child = Command::new("echo").arg(total.to_string()).output().unwrap();
    print!("{}", String::from_utf8(child.stdout).unwrap());
}
