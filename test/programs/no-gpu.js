// Prints why 'cuda' is refused, and the device that 'auto' gives instead.
import { openDevice } from 'batchlin';

const { code, message } = await openDevice('cuda').catch((error) => error);
console.log(JSON.stringify({ code, message, auto: (await openDevice()).id }));
