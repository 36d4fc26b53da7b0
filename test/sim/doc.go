// Package sim runs the production daemon against a model cluster, on a virtual clock.
//
// Only HTTP is faked: the API server and the webhooks are round trippers. Each seed draws
// a config, Events and faults, and what the webhooks received is held to the five points of
// docs/guarantees.md. SIM_SEEDS sets how many seeds run; SIM_SEED runs one, with its story,
// to which SIM_REQUESTS adds every request to a sink.
//
// A seed fixes what happens and when. The order of goroutines within one instant is
// still the scheduler's, so a rare failure may need -count to show again.
package sim
