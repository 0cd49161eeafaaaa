// Preloaded into pi, so that Date.now and its cache warmer's timer follow the day's clock.
const fs = require("node:fs");

const folder = process.env.DAY_CLOCK;
const LONG_MS = 200_000;
const timers = new Set();
const real = { setTimeout, clearTimeout };
// Programs that the harness starts keep real time.
delete process.env.NODE_OPTIONS;

Date.now = () => Math.round(Number(fs.readFileSync(`${folder}/now`, "utf8")) * 1000);

function publish() {
  const due = Math.min(...[...timers].map((timer) => timer.due));
  fs.writeFileSync(`${folder}/next-due`, timers.size ? String(due / 1000) : "");
  fs.renameSync(`${folder}/next-due`, `${folder}/due`);
}

globalThis.setTimeout = (callback, delay, ...values) => {
  // Network timeouts keep real time. The warmer sets its timer in a method named `schedule`.
  const warms = delay >= LONG_MS && /\.schedule /.test(new Error().stack);
  if (!warms) return real.setTimeout(callback, delay, ...values);
  const timer = real.setTimeout(() => {}, delay).unref();
  timers.add(Object.assign(timer, { due: Date.now() + delay, fire: () => callback(...values) }));
  publish();
  return timer;
};

globalThis.clearTimeout = (timer) => {
  if (timers.delete(timer)) publish();
  real.clearTimeout(timer);
};

setInterval(() => {
  for (const timer of timers) {
    if (timer.due > Date.now()) continue;
    clearTimeout(timer);
    timer.fire();
  }
}, 20).unref();
