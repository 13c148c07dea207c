mod arithmetic;
mod counting;
mod format;
mod rig;
mod simulation;
mod storing;
mod verdicts;
