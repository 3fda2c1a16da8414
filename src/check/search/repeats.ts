import { type Effect, isLedgered, isUnproven } from '../../actors/records.js';
import type { Actor } from '../../actors/step/actor.js';
import { nameOf } from '../../actors/step/sources.js';
import type { Turn } from '../../actors/step/turn.js';
import { awaits } from '../../actors/xstate/chart.js';
import { isMachine } from '../../actors/xstate/logic.js';
import { encodeCanonical } from '../../base/encode.js';
import type { Finding } from './stepper.js';
import { UNKNOWN_MARK } from './unknown-values.js';

const NO_INPUT = encodeCanonical(undefined, 'input');

/** A write that starts while an earlier one of the same logic, which the machine has given up on, may have happened. */
export function repeats(turn: Turn): Finding[] {
  const open = [...turn.family.actors.values()].flatMap((actor) =>
    actor.work.effects.map((effect) => ({ actor, effect })),
  );
  return turn.draft.outputs.flatMap((output) => {
    if (output.type !== 'dispatch' || !isLedgered(output.effect)) return [];
    const repeated = open.some(({ actor, effect }) => {
      if (effect === output.effect) return false;
      // Between two actors, only an input with a known value shows that the work is the same.
      const telling = actor === output.actor || (effect.input !== NO_INPUT && !effect.input.includes(UNKNOWN_MARK));
      const sameWork = telling && effect.status === 'unknown' && effect.input === output.effect.input;
      if (!sameWork && !isGivenUp(actor, effect)) return false;
      return Reflect.get(turn.ledger.specOf(actor, effect) ?? {}, 'run') === Reflect.get(output.spec, 'run');
    });
    return repeated ? repeatedEffect(output.effect) : [];
  });
}

/** It was abandoned, and either is unproven or happened without the machine taking notice. */
function isGivenUp({ logic }: Actor, effect: Effect): boolean {
  if (effect.link) return false;
  return isUnproven(effect) || (effect.status === 'done' && !(isMachine(logic) && awaits(logic, 'effect.settled')));
}

export function repeatedEffect(effect: Effect): Finding {
  const name = nameOf(effect);
  const advice =
    effect.kind === 'promise'
      ? 'Make it a read() if it is safe to repeat, and a write() if not.'
      : "Wait for that one to settle, or enter the same invoke with the same input, which joins it. If this is other work, put the finding in a model's `ignore`.";
  return {
    property: `repeated effect: ${name}`,
    message: `"${name}" is dispatched again while an earlier one may have happened. ${advice}`,
  };
}
