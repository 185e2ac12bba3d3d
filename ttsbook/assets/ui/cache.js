function build(root, data, view) {
  const svg = figure(256, "Every row read so far, and the rows that the cache holds"), status = note(), holder = h("span");
  const COLOURS = { text: ACCENT, frame: COOL, prompt: "#888", voice: "#30a46c" }, MOVED = "#b36ae2", SPAN = WIDTH - LEFT;
  let step;

  function show() {
    const { steps, stretches, moved } = data.modes[mode.input.value], { runs, read, seconds } = steps[step.chosen()];
    const unit = SPAN / steps.at(-1).read, x = (row) => LEFT + row * unit;
    const paint = (from, count, to, y, opacity) => stretches.map(([start, end, kind]) => {
      const [low, high] = [Math.max(start, from), Math.min(end, from + count)];
      return low < high && rect(x(low - from + to), y, (high - low) * unit, 22, COLOURS[kind], { opacity });
    });
    const total = (chosen) => chosen.reduce((sum, [, count]) => sum + count, 0), size = total(runs);
    const most = Math.max(...Object.values(data.modes).flatMap((each) => each.steps.map((one) => total(one.runs))));
    const across = (at) => LEFT + (at / Math.max(steps.length - 1, 1)) * SPAN;
    put(svg, legend(LEFT, 11, [["text", ACCENT], ["speech", COOL], ["dropped (pale)", GREY], [moved, MOVED]]),
      text(0, 39, "as read"), text(0, 111, "position"), text(0, 123, "in cache"), paint(0, read, 0, 24, 0.2),
      runs.map(([row, count, position]) => [paint(row, count, row, 24, 1), paint(row, count, position, 100, 1),
        s("polygon", { points: [x(row), 46, x(row + count), 46, x(position + count), 100, x(position), 100].join(" "),
          style: `fill:${row === position ? GREY : MOVED}`, opacity: 0.55 })]),
      ticks(steps.at(-1).read).map((at) => text(x(at), 136, at, "middle")),
      text(0, 190, "entries"), text(LEFT - 6, 160, most, "end"), text(LEFT - 6, 236, 0, "end"), line([[LEFT, 234], [WIDTH, 234]], GREY),
      line(steps.map((one, at) => [across(at), 234 - (80 * total(one.runs)) / most]), "currentColor"),
      s("circle", { cx: across(step.chosen()), cy: 234 - (80 * size) / most, r: 4, style: `fill:${ACCENT}` }),
      timeAxis(250, steps.at(-1).seconds));
    put(status, `At ${seconds.toFixed(1)} s: ${read} rows read, ${size} kept, ${read - size} dropped, ` +
      `${total(runs.filter(([row, , position]) => row !== position))} ${moved}.`);
  }

  function choose() {
    const { steps } = data.modes[mode.input.value], share = step ? step.chosen() / step.input.max : 0.9;
    step = view.slider("Step", range(steps.length), Math.round(share * (steps.length - 1)), show);
    step.input.style.width = "300px";
    put(holder, step);
    show();
  }

  const mode = view.select("Mode", Object.keys(data.modes).map((name) => [name, name]), choose);
  mode.input.value = "reindex";
  root.append(bar(mode, holder), svg, status);
  choose();
}
