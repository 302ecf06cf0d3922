// BullMQ is slow to load, so it is imported late. A bundle can give a late import its names only through a module.
export { Queue, Worker } from "bullmq";
