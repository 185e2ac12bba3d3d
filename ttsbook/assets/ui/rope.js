function build(root, data, view) {
  const svg = figure(300, "The hands of one key, and the scores of all the keys"), status = note();

  function show() {
    const { angles, scores } = data.evictions[dropped.chosen()], realigned = mend.input.value === "yes";
    const [held, colour] = realigned ? ["realigned", COOL] : ["left", ACCENT];
    const hand = (cx, angle, paint, width) => line([[cx, 58], [cx + 36 * Math.cos(angle), 58 - 36 * Math.sin(angle)]], paint, width);
    const x = (at) => LEFT + ((at + 0.5) * (WIDTH - LEFT)) / scores.fresh.length;
    const y = (score) => 270 - (120 * (score - data.lowest)) / (1 - data.lowest);
    put(svg, legend(LEFT, 11, [["computed afresh", GREY], [realigned ? "kept and realigned" : "kept, not realigned", colour]], 150),
      text(0, 54, "the newest"), text(0, 66, "key's hands"),
      data.frequencies.map((frequency, at) => {
        const cx = LEFT + 70 + at * 116;
        return [s("circle", { cx, cy: 58, r: 38, style: `fill:none;stroke:${GREY}` }), hand(cx, angles.fresh[at], GREY, 8),
          hand(cx, angles[held][at], colour, 2.5), text(cx, 112, `${frequency.toPrecision(2)} rad a step`, "middle")];
      }),
      text(0, 205, "score"), [1, data.lowest].map((score) => text(LEFT - 6, y(score) + 4, score.toFixed(1), "end")),
      rect(LEFT, 140, x(data.sink - 0.5) - LEFT, 134, "var(--wash)"), text(LEFT + 4, 152, "the sink"),
      line(scores.fresh.map((score, at) => [x(at), y(score)]), GREY, 8), line(scores[held].map((score, at) => [x(at), y(score)]), colour, 2.5),
      text((LEFT + WIDTH) / 2, 292, "the keys in the cache, oldest first, as scored by the next query", "middle"));
    const worst = Math.max(...scores[held].map((score, at) => Math.abs(score - scores.fresh[at])));
    put(status, `With ${dropped.chosen()} entries dropped after the sink, the worst score is off by ${worst.toFixed(3)}.`);
  }

  const dropped = view.slider("Entries dropped", range(data.evictions.length), 12, show);
  const mend = view.select("Realign", [["no", "no"], ["yes", "yes"]], show);
  dropped.input.style.width = "260px";
  root.append(bar(dropped, mend), svg, status);
  show();
}
