//! The same commands as a load on one server, with no judging of its replies.

use fastrand::Rng;

use super::generator::Generator;
use super::grammar::Grammar;
use super::judge::may_block;
use crate::support::client::{Client, words};
use crate::support::{seed, variable};

const ROUNDS: usize = 4;

/// `pause` is called between rounds with the family's name, and is told if the family is over.
pub fn churn(port: u16, mut pause: impl FnMut(&str, &mut Rng, bool)) {
    let (grammar, mut random) = (Grammar::load(), Rng::with_seed(seed()));
    let (mut client, size) = (Client::connect(port), variable("SIZE").unwrap_or(200));
    for family in &grammar.families {
        let mut generator = Generator::new(&grammar, random.fork(), size);
        client.run("FLUSHALL");
        for round in 1..=ROUNDS {
            for fill in &family.fills {
                for _ in 0..if fill.repeats { size } else { 1 } {
                    client.call(&generator.generate(&fill.command));
                }
            }
            for _ in 0..variable("STEPS").unwrap_or(2000) / ROUNDS {
                let request = generator.command(&family.commands);
                if may_block(&request) {
                    [&words("MULTI"), &request, &words("EXEC")]
                        .iter()
                        .for_each(|it| client.queue(it));
                } else {
                    client.queue(&request);
                }
                // Redis answers a few malformed requests twice.
                client.catch_up().iter().for_each(|reply| generator.observe(&request, reply));
            }
            pause(family.name, &mut random, round == ROUNDS);
        }
    }
}
