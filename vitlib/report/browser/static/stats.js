// The paired test of vitlib.analysis, for whichever pair a reader chooses.

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

function variance(values) {
  const centre = mean(values);
  return (mean(values.map((value) => (value - centre) ** 2)) * values.length) / (values.length - 1);
}

// P(|T| > t). For whole degrees of freedom, Student's distribution is a finite series in cos θ.
function twoSided(t, freedom) {
  const angle = Math.atan(Math.abs(t) / Math.sqrt(freedom));
  const odd = freedom % 2;
  let sum = 0;
  for (let power = odd, term = Math.cos(angle) ** odd; power <= freedom - 2; power += 2) {
    sum += term;
    term *= (Math.cos(angle) ** 2 * (power + 1)) / (power + 2);
  }
  const series = Math.sin(angle) * sum;
  return Math.max(0, 1 - (odd ? (2 / Math.PI) * (angle + series) : series));
}

// The t whose two-sided p is 0.05. It is largest, 12.7, for one degree of freedom.
function critical(freedom) {
  let [low, high] = [0, 13];
  while (high - low > 1e-12) {
    const middle = (low + high) / 2;
    if (twoSided(middle, freedom) > 0.05) low = middle;
    else high = middle;
  }
  return low;
}

// `overlap` is Nadeau and Bengio's ratio of test images to all others.
function pairedTest(differences, overlap) {
  const n = differences.length;
  const difference = mean(differences);
  if (Math.max(...differences) - Math.min(...differences) <= 1e-12) return { n, difference };
  const error = Math.sqrt(variance(differences) * (1 / n + overlap));
  const reach = error * critical(n - 1);
  const p = twoSided(difference / error, n - 1);
  return { n, difference, low: difference - reach, high: difference + reach, p };
}
