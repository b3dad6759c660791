// What the empty page offers to ask. The ferry is invented, and its notice model-written.

const FERRY = `The Korsvik ferry leaves the north quay at 7:40 on weekdays and at 9:15 on Sundays.
The crossing takes 35 minutes. It does not run in January.

A return ticket costs $18, and children under 6 travel free. Bicycles cost $4 each way.`;

/** `needs` is a feature of the probe, as in the page's `data-needs`. */
export const EXAMPLES = [
  { needs: "claims", title: "A famous life", question: "Tell me about Marie Curie in three sentences." },
  { needs: "claims", title: "A less famous one", question: "Tell me about the composer Fartein Valen in three sentences." },
  { needs: "answers", title: "An easy question", question: "What is the capital of Australia?" },
  { needs: "probe", title: "A hard question", question: "Who won the Tour de France in 1934?" },
  { needs: "answers", title: "From sources", question: "How long does the crossing take?", sources: FERRY },
  { needs: "claims", title: "From sources", question: "Tell me about the ferry's times and fares.", sources: FERRY },
];
