export { assertStoreSupports as checkStoreHolds } from './assert-supports';
